//! Real distcc servers on loopback.

use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::support::{Outcome, Sandbox, free_port, wait_until};

struct Server {
    daemon: Child,
    spec: String,
}

impl Server {
    fn start(sandbox: &Sandbox, search_path: &str) -> Self {
        let port = free_port();
        let mut daemon = sandbox.command("distccd");
        daemon.args(["--daemon", "--no-detach", "--log-stderr", "--listen", "127.0.0.1", "--allow", "127.0.0.1"]);
        daemon
            .args(["--jobs", "2", "--enable-tcp-insecure", "--port", &port.to_string()])
            .env("DISTCC_CMDLIST", search_path);
        if search_path.is_empty() {
            daemon.env_remove("DISTCC_CMDLIST");
        }
        let daemon = daemon.stderr(Stdio::null()).process_group(0).spawn().unwrap();
        wait_until("distccd listens", Duration::from_secs(30), || {
            std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        Self { daemon, spec: format!("127.0.0.1:{port}/2") }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.daemon.id().cast_signed()), Signal::SIGKILL);
        let _ = self.daemon.wait();
    }
}

/// It compiles eight files, waits for `go`, and compiles eight more.
fn project() -> Sandbox {
    let sandbox = Sandbox::with_demo(
        "script = '''make -s $(seq -f %g.o 8); touch ../half; until [ -e ../../../../go ]; do sleep 0.05; done\n\
         make -s $(seq -f %g.o 16); c++ -shared $(seq -f %g.o 16) -o demo.so; python pack.py demo demo.so'''",
    );
    sandbox.write("source/Makefile", "%.o: %.cpp\n\tc++ -O2 -fPIC -c $< -o $@\n");
    for number in 1..=16 {
        sandbox.write(
            &format!("source/{number}.cpp"),
            format!("#include <string>\nstd::string f{number}() {{ return __FILE__; }}\n"),
        );
    }
    sandbox
}

fn served_by(outcome: &Outcome, server: &str) -> usize {
    outcome.events("compiled").iter().filter(|event| event["server"] == server).count()
}

#[test]
fn both_servers_work_one_dies_and_the_wheel_is_the_same() {
    needs!("distcc", "distccd", "c++", "make", "ccache");
    let sandbox = project();
    let (lasting, dying) = (Server::start(&sandbox, ""), Server::start(&sandbox, ""));
    let (hosts, dying_spec) = (format!("{} localhost {}", lasting.spec, dying.spec), dying.spec.clone());
    let outcome = std::thread::scope(|scope| {
        let build = scope.spawn(|| sandbox.build(&["-j1", "--distcc", &hosts]));
        wait_until("half is built", Duration::from_mins(2), || {
            sandbox.path(".wheelkiln/components/demo/half").exists()
        });
        drop(dying);
        sandbox.write("go", "");
        build.join().unwrap()
    });
    assert!(served_by(&outcome, &lasting.spec) > 0 && served_by(&outcome, &dying_spec) > 0, "{outcome:?}");
    let links: Vec<_> = outcome.events("compiled").into_iter().filter(|event| event["work"] != "compile").collect();
    assert!(!links.is_empty() && links.iter().all(|link| link["server"].is_null()), "{links:?}");
    outcome.says(&[&format!("the distcc server {dying_spec} does not answer")]);

    sandbox.build(&["--work", "local", "--out", "local-out", "--no-compiler-cache"]);
    assert_eq!(sandbox.read("artifacts/SHA256SUMS"), sandbox.read("local-out/SHA256SUMS"));
}

#[test]
fn a_server_with_another_compiler_is_not_used() {
    needs!("distcc", "distccd", "c++", "make");
    let (sandbox, other) = (project(), Sandbox::named("other"));
    other.write_program("c++", "exec /usr/bin/c++ \"$@\" -fno-ident");
    other.write("commands", format!("{}\n", other.path("c++")));
    other.sh("chmod -R a+rX .");
    let server = Server::start(&sandbox, other.path("commands").as_str());
    sandbox.write("go", "");
    let outcome = sandbox.build(&["-j1", "--distcc", &server.spec]);
    assert_eq!(served_by(&outcome, &server.spec), 0);
    outcome.says(&["its compiler is another"]);
    sandbox.run(&["plan", "--distcc", "host/0"]).fails(2, &["is not a distcc host"]);
}
