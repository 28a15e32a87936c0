//! Which file a requirement means. Every index here is on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use camino::{Utf8Path, Utf8PathBuf};

use crate::support::{Outcome, Sandbox};

/// An index's folder, the package, its version, and the attributes of its link.
const RELEASES: &[(&str, &str, &str, &str)] = &[
    ("public", "ext", "1.0", ""),
    ("public", "ext", "1.1+site", ""),
    ("public", "ext", "2.0", ""),
    ("public", "ext", "2.1", "data-yanked=''"),
    ("public", "ext", "3.0rc1", ""),
    ("public", "ext", "4.0", "data-requires-python='&gt;=3.99'"),
    ("public", "early", "1.0b1", ""),
    ("public", "torch_2dtm", "1.0", ""),
    ("team", "ext", "1.5", ""),
    ("private", "ext", "1.7", ""),
    ("far/away", "ext", "1.8", ""),
    ("links", "ext", "2.5", ""),
];
const BACK_END: &str = r#"import os, pack
def build_wheel(folder, config_settings=None, metadata_directory=None):
    name, os.environ["PACK_VERSION"], origin = open("facts").read().split()
    return pack.pack(folder, name, {"ext.py": f"origin = {origin!r}"})
"#;

/// A requirement, the settings, and the file that is meant, as `INDEX/VERSION`. With no file, the command must fail.
///
/// A setting is `VARIABLE=VALUE` or `FILE:TEXT`. In both, `URL` stands for the server, `LOGIN` for it with the right
/// password, `EXPIRED` for it with a wrong one, and `ROOT` for its folder. The default index is `public`.
type Case = (&'static str, &'static [&'static str], Option<&'static str>);

const TEAM: &str = "uv.toml:[[index]]\nurl = 'URL/team'";
const NETRC: &str = ".netrc:machine 127.0.0.1 login me password sesame";
const WITH_UV: &[Case] = &[
    ("ext", &[], Some("public/2.0")),
    ("EXT<2", &[], Some("public/1.1+site")),
    ("ext==1.1", &[], Some("public/1.1+site")),
    ("ext==2.1", &[], Some("public/2.1")),
    ("ext>=3.0rc1", &[], Some("public/3.0rc1")),
    ("ext==4.0", &[], None),
    ("early", &[], Some("public/1.0b1")),
    ("torch-2dtm", &[], Some("public/1.0")),
    ("other @ URL/public/ext/ext-1.0.tar.gz", &[], None),
    ("ext", &["UV_PRERELEASE=allow"], Some("public/3.0rc1")),
    ("ext>=1", &["UV_RESOLUTION=lowest"], Some("public/1.0")),
    ("ext", &["UV_CONSTRAINT=pins.txt", "pins.txt:ext==1.0"], Some("public/1.0")),
    ("ext==2.0", &["UV_CONSTRAINT=pins.txt", "pins.txt:ext==1.0"], None),
    ("ext", &["UV_INDEX=URL/team"], Some("team/1.5")),
    ("ext>=2", &["UV_EXTRA_INDEX_URL=URL/team"], None),
    ("ext", &["UV_INDEX=URL/team", "UV_INDEX_STRATEGY=unsafe-best-match"], Some("public/2.0")),
    ("ext", &["UV_FIND_LINKS=ROOT/links/ext"], Some("links/2.5")),
    ("ext", &["UV_DEFAULT_INDEX=URL/moved"], Some("far/away/1.8")),
    ("ext", &[TEAM], Some("team/1.5")),
    ("ext", &[TEAM, "UV_DEFAULT_INDEX=URL/public", "UV_NO_CONFIG=1"], Some("public/2.0")),
    (
        "ext",
        &["pyproject.toml:[[tool.uv.index]]\nurl = 'URL/team'\ndefault = true", "PIP_INDEX_URL=URL/public"],
        Some("team/1.5"),
    ),
    ("ext", &["config/uv/uv.toml:[[index]]\nurl = 'LOGIN/private'"], Some("private/1.7")),
    ("ext", &["UV_INDEX=URL/private", NETRC], Some("private/1.7")),
    (
        "ext",
        &["UV_INDEX=a-b=URL/private", "UV_INDEX_A_B_USERNAME=me", "UV_INDEX_A_B_PASSWORD=sesame"],
        Some("private/1.7"),
    ),
    ("ext", &["UV_INDEX=EXPIRED/private"], None),
    ("ext", &["UV_INDEX=URL/403"], None),
    ("ext", &["UV_INDEX=URL/500"], None),
    ("ext", &["UV_INDEX=URL/404"], Some("public/2.0")),
];
const WITH_PIP: &[Case] = &[
    ("ext", &["PIP_INDEX_URL=URL/team"], Some("team/1.5")),
    ("ext", &["PIP_EXTRA_INDEX_URL=URL/team"], Some("public/2.0")),
    ("ext<2", &["PIP_EXTRA_INDEX_URL=URL/team LOGIN/private"], Some("private/1.7")),
    ("ext", &["PIP_INDEX_URL=URL/private", NETRC], Some("private/1.7")),
    ("ext", &["PIP_INDEX_URL=EXPIRED/private"], None),
    ("ext", &["PIP_INDEX_URL=URL/moved"], Some("far/away/1.8")),
    ("ext", &["PIP_PRE=1"], Some("public/3.0rc1")),
    ("ext", &["PIP_CONSTRAINT=pins.txt", "pins.txt:-c more.txt", "more.txt:ext<1.1"], Some("public/1.0")),
    ("ext", &["PIP_FIND_LINKS=absent ROOT/links/ext"], Some("links/2.5")),
    ("ext<2", &["PIP_FIND_LINKS=ROOT/links/ext", "PIP_NO_INDEX=yes"], None),
    ("ext", &["env/pip.conf:[global]\nindex-url = URL/team"], Some("team/1.5")),
    ("ext", &["env/pip.conf:[install]\nindex_url = URL/team", "PIP_INDEX_URL=LOGIN/private"], Some("private/1.7")),
];

const THREADS: usize = 3;

struct Site {
    sandbox: Sandbox,
    url: String,
    python: String,
    path: String,
}

/// A user with a home folder, settings, and an environment `env`.
struct User<'a> {
    site: &'a Site,
    home: Utf8PathBuf,
    variables: Vec<(String, String)>,
}

impl Site {
    fn new() -> Self {
        let sandbox = Sandbox::named("kiln");
        sandbox.fixture("pack", "project");
        sandbox.write("project/back_end.py", BACK_END);
        sandbox.write(
            "project/pyproject.toml",
            "[build-system]\nrequires = []\nbuild-backend = 'back_end'\nbackend-path = ['.']",
        );
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (url, root) = (format!("http://{}", listener.local_addr().unwrap()), sandbox.path("www"));
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| answer(&root, stream)));
        let site = Self {
            python: sandbox.sh("python3 -c 'import sys; print(sys.executable)'"),
            path: sandbox.sh("echo $PATH"),
            sandbox,
            url,
        };
        for (index, name, version, attributes) in RELEASES {
            site.release(index, name, [version; 2], attributes);
        }
        site
    }

    /// Publishes an sdist of `version`, whose wheel has the version `built`.
    fn release(&self, index: &str, name: &str, [version, built]: [&str; 2], attributes: &str) {
        let (folder, stem) = (format!("www/{index}/{}", name.replace('_', "-")), format!("{name}-{version}"));
        self.sandbox.write("project/facts", format!("{name} {built} {index}/{version}"));
        self.sandbox.sh(&format!(
            "mkdir -p {folder}; tar czf {folder}/{stem}.tar.gz --transform s/project/{stem}/ project
            sum=$(sha256sum {folder}/{stem}.tar.gz | cut -c-64)
            [ {index} = links ] || echo \"<a href='{stem}.tar.gz#sha256=$sum' {attributes}>{stem}.tar.gz</a>\" >> {folder}/index.html"
        ));
    }

    fn user(&self, name: &str, settings: &[&str]) -> User<'_> {
        let mut user = User { site: self, home: self.sandbox.path(name), variables: Vec::new() };
        self.sandbox.write(&format!("{name}/config/pip/pip.conf"), self.fill("[global]\nindex-url = URL/public"));
        Outcome::of(user.command("uv").args(["venv", "--no-project", "--python", &self.python, "env"])).success();
        for setting in settings {
            let (key, value) = setting.split_once([':', '=']).unwrap();
            if setting[key.len()..].starts_with(':') {
                self.sandbox.write(&format!("{name}/{key}"), self.fill(value));
            } else {
                user.variables.push((key.into(), self.fill(value)));
            }
        }
        user
    }

    fn fill(&self, text: &str) -> String {
        let with = |password| self.url.replace("//", &format!("//me:{password}@"));
        let text = text.replace("LOGIN", &with("sesame")).replace("EXPIRED", &with("stale-password"));
        text.replace("URL", &self.url).replace("ROOT", self.sandbox.path("www").as_str())
    }
}

impl User<'_> {
    fn command(&self, program: &str) -> Command {
        let mut command = self.site.sandbox.command(program);
        // No variable of this machine's may count.
        command.env_clear().env("PATH", &self.site.path).env("HOME", &self.home).current_dir(&self.home);
        command.env("XDG_CONFIG_HOME", self.home.join("config")).env("XDG_CONFIG_DIRS", self.home.join("system"));
        // The cache is shared, so that a wheel from one user's index would show if another user got it.
        command.env("WHEELKILN_CACHE", self.site.sandbox.path("cache")).env("UV_HTTP_RETRIES", "0");
        command.envs(self.variables.iter().cloned());
        command
    }

    fn run(&self, args: &[&str]) -> Outcome {
        Outcome::of(self.command(env!("CARGO_BIN_EXE_wheelkiln")).args(args.iter().map(|arg| self.site.fill(arg))))
    }

    fn add(&self, args: &[&str]) -> Outcome {
        self.run(&[&["add", "--into=env", "--arch=cpu"], args].concat())
    }

    /// The file that the installed package was built from.
    fn origin(&self) -> Option<String> {
        let module = glob::glob(&format!("{}/env/lib/*/site-packages/ext.py", self.home)).unwrap().flatten().next()?;
        Some(std::fs::read_to_string(module).unwrap().split('\'').nth(1)?.to_owned())
    }
}

/// `/private` wants a password, `/moved` redirects, and a number is answered as a status.
fn answer(root: &Utf8Path, mut stream: TcpStream) {
    let request: Vec<_> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some(path) = request.first().and_then(|line| line.split([' ', '?']).nth(1)) else { return };
    let (path, has_login) =
        (path[1..].replace("%2B", "+"), request.iter().any(|line| line.ends_with("Basic bWU6c2VzYW1l")));
    let body = std::fs::read(root.join(if path.ends_with('/') { format!("{path}index.html") } else { path.clone() }));
    let (status, body) = match (path.split_once('/').unwrap_or_default(), body) {
        (("private", _), _) if !has_login => ("401 No".to_owned(), Vec::new()),
        (("moved", rest), _) if rest.ends_with('/') => (format!("302 Moved\r\nLocation: /far/away/{rest}"), Vec::new()),
        ((number, _), _) if number.parse::<u16>().is_ok() => (format!("{number} No"), Vec::new()),
        (_, Ok(body)) => ("200 OK".to_owned(), body),
        _ => ("404 No".to_owned(), Vec::new()),
    };
    let headers = format!("Content-Length: {}\r\nContent-Type: text/html\r\nConnection: close", body.len());
    let _ = write!(stream, "HTTP/1.1 {status}\r\n{headers}\r\n\r\n").and_then(|()| stream.write_all(&body));
}

/// `general` are the settings of every case, and `install` gives the peer's command for a user.
fn compare(cases: &[Case], general: &[&str], install: impl Fn(&User) -> Command + Sync) {
    let site = Site::new();
    let check = |(number, (requirement, settings, expected)): (usize, &Case)| {
        let [own, peer] =
            ["own", "peer"].map(|name| site.user(&format!("{name}{number}"), &[general, settings].concat()));
        // With the shared cache, only the first of these would log in to download the file.
        let own_cache: &[&str] = if *expected == Some("private/1.7") { &["--cache=cache"] } else { &[] };
        let outcomes =
            [own.add(&[&[*requirement], own_cache].concat()), Outcome::of(install(&peer).arg(site.fill(requirement)))];
        for (user, outcome) in [own, peer].iter().zip(outcomes) {
            let found = (outcome.status == Some(0), user.origin());
            let case = format!("{requirement} {settings:?} for {}:\n{}", user.home, outcome.stderr);
            assert_eq!(found, (expected.is_some(), expected.map(str::to_owned)), "{case}");
        }
    };
    std::thread::scope(|scope| {
        for first in 0..THREADS {
            scope.spawn(move || cases.iter().enumerate().skip(first).step_by(THREADS).for_each(check));
        }
    });
}

#[test]
fn add_takes_the_file_that_uv_takes() {
    needs!("uv", "cmake", "ninja");
    compare(WITH_UV, &["system/uv/uv.toml:[[index]]\nurl = 'URL/public'\ndefault = true"], |user| {
        let mut uv = user.command("uv");
        uv.args(["pip", "install", "--python=env"]);
        uv
    });
}

#[test]
fn add_takes_the_file_that_pip_takes() {
    needs!("uv", "cmake", "ninja");
    compare(WITH_PIP, &["PIP_DISABLE_PIP_VERSION_CHECK=1", "PIP_NO_INPUT=1"], |user| {
        let mut pip = user.command(&user.site.python);
        pip.args(["-m", "pip", "--python=env", "install", "--no-build-isolation"]);
        pip
    });
}

/// pip and uv would both go on here, and take a stranger's package.
#[test]
fn a_refusal_stops_the_command_though_another_place_has_the_package() {
    needs!("uv", "cmake", "ninja");
    let site = Site::new();
    for (number, other) in ["PIP_EXTRA_INDEX_URL=URL/public", "PIP_FIND_LINKS=ROOT/links/ext"].into_iter().enumerate() {
        let user = site.user(&format!("user{number}"), &["PIP_INDEX_URL=EXPIRED/private", other]);
        let outcome = user.add(&["ext"]);
        outcome.fails(2, &["refuses access", "/private", "401"]);
        assert!(!outcome.stderr.contains("stale-password") && user.origin().is_none(), "{}", outcome.stderr);
    }
    // The package's own requirements must not come from the other index either.
    site.user("local", &["PIP_INDEX_URL=EXPIRED/private", "PIP_EXTRA_INDEX_URL=URL/public"])
        .add(&["../project"])
        .fails(2, &["refuses access"]);
}

#[test]
fn the_version_is_the_asked_one_and_a_bare_name_never_goes_back() {
    needs!("uv", "cmake", "ninja");
    let site = Site::new();
    let user = site.user("user", &[]);
    user.add(&["ROOT/links/ext/ext-2.5.tar.gz"]).success();
    for requirement in ["ext", "ext>=1"] {
        user.add(&[requirement]).fails(2, &["has ext 2.5", "ext==2.0"]);
    }
    site.release("public", "ext", ["2.6", "0.0.0"], "");
    for requirement in ["ext", "ext==2.6"] {
        user.add(&[requirement]).fails(1, &["ext==2.6 was to be built", "0.0.0"]);
    }
    assert_eq!(user.origin().unwrap(), "links/2.5");
    user.add(&["ext==2.0"]).success();
    assert_eq!(user.origin().unwrap(), "public/2.0");
}

#[test]
fn a_pinned_file_is_found_after_a_new_release_and_a_fetched_one_needs_no_index() {
    needs!("uv", "cmake", "ninja");
    let site = Site::new();
    let user = site.user("user", &["PIP_INDEX_URL=URL/moved"]);
    let build = ["build", "ext", "--against=env", "--arch=cpu"];
    user.run(&build).success();
    site.sandbox.sh("sed -i 's/<a /<a data-yanked /' www/far/away/ext/index.html; rm -r cache user/.wheelkiln");
    site.release("far/away", "ext", ["1.9"; 2], "");
    user.run(&[&build[..], &["--locked"]].concat()).success().says(&["ext-1.8-"]);

    user.run(&[&build[..], &["--update"]].concat()).success();
    site.sandbox.sh("rm -r www");
    user.add(&["ext", "--offline"]).success();
    assert_eq!(user.origin().unwrap(), "far/away/1.9");
}

#[test]
fn build_requirements_follow_the_settings_of_the_environment_and_the_project() {
    needs!("uv", "cmake", "ninja");
    let site = Site::new();
    site.release("team", "tool", ["1.0"; 2], "");
    site.sandbox.sh("sed -i \"s/requires = ../requires = ['tool']/\" project/pyproject.toml");
    for (name, setting) in [("first", "env/pip.conf:[global]\nindex-url = URL/team"), ("second", TEAM)] {
        site.user(name, &[setting]).add(&["../project"]).success();
    }
}

#[test]
fn a_new_tag_is_a_new_source() {
    needs!("uv", "git", "cmake", "ninja");
    let site = Site::new();
    let user = site.user("user", &[]);
    let describes = "import os, subprocess, pack\ndef build_wheel(folder, *_, **__):\n    \
        tag = subprocess.check_output(['git', 'describe', '--tags'], text=True).strip()\n    \
        return pack.pack(folder, 'ext', {'ext.py': f'origin = {tag!r}'})\n";
    site.sandbox.write("project/back_end.py", describes);
    site.sandbox.write("project/setup.cfg", "# The version comes from git describe.");
    site.sandbox.commit("project");
    // The work folder stays, as it does after a failure.
    for (tag, reference) in [("v1", "v1"), ("v2", "v2"), ("v3", "main"), ("v4", "main")] {
        site.sandbox.sh(&format!("cd project; git tag | xargs -r git tag -d; git tag {tag}"));
        user.add(&[&format!("git+{}@{reference}", site.sandbox.url("project")), "--work=work"]).success();
        assert_eq!(user.origin().unwrap(), tag);
    }
}

/// Serves `www` over TLS to clients with a certificate, and tunnels as a proxy. It prints both ports.
const SECURE_SERVERS: &str = r#"import functools, http.server, socket, ssl, threading
index = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory="www"))
context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile="ca.pem")
context.load_cert_chain("own.pem")
context.verify_mode = ssl.CERT_REQUIRED
index.socket = context.wrap_socket(index.socket, server_side=True)
def copy(source, target):
    while data := source.recv(65536):
        target.sendall(data)
    target.shutdown(socket.SHUT_WR)
class Tunnel(http.server.BaseHTTPRequestHandler):
    def do_CONNECT(self):
        far = socket.create_connection(index.server_address)
        self.send_response(200)
        self.end_headers()
        threading.Thread(target=copy, args=(self.connection, far), daemon=True).start()
        copy(far, self.connection)
proxy = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Tunnel)
for server in index, proxy:
    threading.Thread(target=server.serve_forever, daemon=True).start()
print(index.server_port, proxy.server_port, flush=True)
input()
"#;

#[test]
fn the_download_uses_pips_certificates_and_proxy() {
    needs!("uv", "openssl", "cmake", "ninja");
    let site = Site::new();
    site.sandbox.sh("new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2'
        $new -keyout ca.key -out ca.pem -subj /CN=site -addext keyUsage=keyCertSign
        $new -keyout own.key -out own.crt -subj /CN=index -CA ca.pem -CAkey ca.key \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
        cat own.key own.crt > own.pem");
    let (mut servers, piped) = (site.sandbox.command(&site.python), std::process::Stdio::piped);
    let mut servers = servers
        .args(["-c", SECURE_SERVERS])
        .stdin(piped())
        .stdout(piped())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let ports = BufReader::new(servers.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let (index, proxy) = ports.split_once(' ').unwrap();
    let (direct, trusted) =
        (format!("PIP_INDEX_URL=https://127.0.0.1:{index}/team"), format!("PIP_TRUSTED_HOST=127.0.0.1:{index}"));
    // The plain server's port speaks no TLS, so only the proxy can reach this index.
    let hidden = format!("PIP_INDEX_URL={}/team", site.url.replace("http", "https"));
    let (proxy, authority) = (format!("PIP_PROXY=http://127.0.0.1:{proxy}"), "PIP_CERT=../ca.pem");
    let cases: [(&[&str], bool); 4] = [
        (&[&direct], false),
        (&[&direct, authority], true),
        (&[&direct, &trusted], true),
        (&[&hidden, authority, &proxy], true),
    ];
    for (number, (settings, succeeds)) in cases.into_iter().enumerate() {
        let user = site.user(&format!("user{number}"), &[settings, &["PIP_CLIENT_CERT=../own.pem"]].concat());
        site.sandbox.sh("rm -rf cache/files-v1");
        let outcome = user.add(&["ext"]);
        assert_eq!(user.origin().as_deref(), succeeds.then_some("team/1.5"), "{settings:?}: {}", outcome.stderr);
    }
    servers.wait().unwrap();
}

#[test]
fn the_download_uses_a_password_that_uv_or_keyring_has_stored() {
    needs!("uv", "cmake", "ninja");
    let site = Site::new();
    let first = site.user("first", &["UV_INDEX=URL/private"]);
    Outcome::of(first.command("uv").args(["auth", "login", &site.fill("LOGIN/private")])).success();
    site.sandbox.write_program("bin/keyring", "[ \"$1 $3\" = 'get me' ] && echo sesame");
    let index = format!("PIP_INDEX_URL={}/private", site.url.replace("//", "//me@"));
    let path = format!("PATH={}:{}", site.sandbox.path("bin"), site.path);
    for user in [first, site.user("second", &[&index, &path, "PIP_KEYRING_PROVIDER=subprocess"])] {
        site.sandbox.sh("rm -rf cache/files-v1");
        user.add(&["ext"]).success();
        assert_eq!(user.origin().unwrap(), "private/1.7");
    }
}

#[test]
fn a_host_with_no_uv_gets_one_from_pip() {
    needs!("uv", "cmake", "ninja");
    let site = Site::new();
    let path = format!("PATH={}", site.sandbox.path_without(&["uv"]));
    let user = site.user("user", &[&path, "PIP_FIND_LINKS=ROOT/wheels", "PIP_DISABLE_PIP_VERSION_CHECK=1"]);
    // A wheel that holds a script for the host's own uv stands in for the published one.
    site.sandbox
        .write_program("uv-1.0.data/scripts/uv", &format!("exec '{}' \"$@\"", which::which("uv").unwrap().display()));
    site.sandbox.sh("python3 project/pack.py uv uv-1.0.data/scripts/uv; mv dist www/wheels");
    user.run(&["build", "ext", "--against=env", "--arch=cpu"]).success().says(&["ext-2.0-"]);
    assert!(site.sandbox.path("cache/uv-v1/uv").exists());
}
