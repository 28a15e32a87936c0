//! `publish`, and the installers that use a site. `scripts/real/site` does the same with Slurm and real torches.

use crate::add::{environment, run, with_index};
use crate::support::{Outcome, Sandbox, http};

/// `kilnext` for torch 2.6.0 in `first` and 2.7.0 in `second`, built in one command and published in another.
fn published() -> Sandbox {
    let sandbox = with_index("cuda = None");
    environment(&sandbox, "first", "");
    sandbox.sh("cp -r first/lib/*/site-packages/torch .; sed -i s/2.6.0/2.7.0/ torch/version.py; sed -i s/42/43/ torch/include/torch/*.h
        PACK_VERSION=2.7.0+own python3 pack.py torch torch/*.py torch/include/torch/*.h torch/include/c10/*/*.h; rm -r torch
        rm source/[123].cpp; tar czf dist/kilnext-1.0.tar.gz --transform s/source/kilnext-1.0/ source
        uv venv -q second; uv pip install -q -p second dist/torch-2.7*");
    run(&sandbox, &["build", "kilnext", "--against=../first", "--against=../second"]).success();
    run(&sandbox, &["publish", "../site"]).success().says(&["kernels/torch2.6.0.own-cpu/cpu", "torch2.7.0.own"]);
    sandbox
}

fn answer(sandbox: &Sandbox, name: &str) -> String {
    sandbox.sh(&format!("{name}/bin/python -c 'import kilnext; print(kilnext.answer)'"))
}

#[test]
fn installers_take_the_wheel_for_their_torch_and_keep_that_torch() {
    needs!("uv", "c++", "lmod", "modulecmd.tcl");
    let sandbox = published();
    // A newer public release must not win.
    sandbox.sh("touch kilnext.py; PACK_VERSION=2 python3 pack.py kilnext kilnext.py; rm kilnext.py
        uv pip install -q -p first pip");
    for (program, installer) in [("lmod", "uv pip"), ("modulecmd.tcl", "first/bin/python -m pip")] {
        let under = |torch: &str, code: &str| {
            let load = format!("code=$(\"$0\" bash load kernels/{torch}); eval \"$code\"; test \"$WHEELKILN_SITE\"");
            let mut bash = sandbox.command("bash");
            bash.args(["-ec", &format!("{load}; {code}")]).arg(which::which(program).unwrap().canonicalize().unwrap());
            bash.env("MODULEPATH", sandbox.path("site/modules")).env("VIRTUAL_ENV", sandbox.path("first"));
            bash.envs(["PIP_FIND_LINKS", "UV_FIND_LINKS"].map(|name| (name, sandbox.path("dist"))));
            Outcome::of(bash.env("LMOD_IGNORE_CACHE", "1"))
        };
        for (module, reason) in [("torch2.7.0.own-cpu/cpu", "are for torch"), ("torch2.6.0.own-cpu", "name the module")]
        {
            let refused = under(module, "");
            refused.says(&[reason]);
            assert_eq!(refused.status, Some(1));
        }
        under("torch2.6.0.own-cpu/cpu", &format!("{installer} install kilnext")).success();
        assert_eq!(answer(&sandbox, "first"), "42", "{program}");
        sandbox.sh("uv pip uninstall -q -p first kilnext");
    }

    let url = http::serve(sandbox.path("site"), 0);
    run(&sandbox, &["add", "kilnext", "--into=../second", "--site", &url]).success().says(&["taken from the site"]);
    assert_eq!(answer(&sandbox, "second"), "43");
    run(&sandbox, &["add", "kilnext<2", "--shared-cache=absent"]).success().says(&["was built before", "is not there"]);
}

#[test]
fn other_bytes_under_one_name_are_refused_by_publish_and_by_add() {
    needs!("uv", "c++");
    let sandbox = published();
    run(&sandbox, &["publish", "../site"]).success().says(&["(was there)"]);
    sandbox.sh("for wheel in site/torch2.6*/cpu/kilnext/*.whl; do chmod u+w $wheel; echo >> $wheel; done");
    run(&sandbox, &["publish", "../site"]).fails(2, &["would replace another wheel", "nothing was published"]);
    run(&sandbox, &["add", "kilnext", "--site=../site"]).fails(1, &["tell the site's owner"]);
    run(&sandbox, &["add", "kilnext", "--site=../dist"]).fails(2, &["there is no site"]);
}
