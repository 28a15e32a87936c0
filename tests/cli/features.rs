//! Features that a wheel must have, and libraries that it needs in the user's own shell.

use crate::support::{Outcome, Sandbox};

const PROFILE: &str = r#"
[vars]
zoom = true

[component.demo]
source = { path = "demo" }
search-paths = { DEMO_INCLUDE = "CPATH" }
script = """
if [ -e "$DEMO_INCLUDE/zoom.h" ] && [ "$USE_ZOOM" != off ]; then echo 'zoom = 1'; fi > demo.py
python pack.py demo demo.py
"""
features.plain.check = "import demo"

[component.demo.features.zoom]
required = "{{ zoom }}"
switches = "USE_ZOOM"
libraries = "zoom.h"
check = "import demo; demo.zoom"
without = "nothing zooms"
"#;

#[test]
fn a_feature_is_asked_for_before_the_build_and_proved_after_it() {
    needs!("c++", "uv");
    let sandbox = Sandbox::new();
    sandbox.fixture("pack", "demo");
    sandbox.write("wheelkiln.toml", PROFILE);
    sandbox.run(&["build"]).fails(3, &["needs zoom.h", "without it, nothing zooms", "--set zoom=false"]);
    assert!(!sandbox.path(".wheelkiln").exists());
    sandbox.run(&["build", "--force"]).fails(1, &["lacks these features: zoom", "--set zoom=false"]);
    assert!(sandbox.wheels().is_empty());

    sandbox
        .build(&["--set", "zoom=No"])
        .says(&["may be built without zoom", r#""features":{"plain":true,"zoom":false}"#]);
    sandbox.run(&["install", "--into", "venv"]).success();
    sandbox.build(&["--env", "USE_ZOOM=off"]).says(&[r#""zoom":false"#]);

    sandbox.write("include/zoom.h", "");
    for _rerun in 0..2 {
        Outcome::of(sandbox.wheelkiln(&["build"]).env("CPATH", sandbox.path("include")))
            .success()
            .says(&["with plain, zoom"]);
    }
}

#[test]
fn a_wheel_imports_in_a_later_build_and_a_plain_shell_with_a_toolkit_in_the_home_folder() {
    needs!("cc", "uv");
    let sandbox = Sandbox::with_demo(
        "check.gpu-code = false\nscript = '''\n\
         echo 'int runtime(void), profiler(void); int answer(void) { return runtime() + profiler(); }' > a.c\n\
         libraries=$CUDA_HOME/extras/CUPTI/lib64\n\
         cc -shared -fPIC a.c -o libanswer.so -lcudart -L\"$libraries\" -lcupti\n\
         echo 'import ctypes, os; answer = ctypes.CDLL(os.path.dirname(__file__) + \"/libanswer.so\").answer()' > demo.py\n\
         python pack.py demo demo.py libanswer.so'''\n\
         [component.top]\nsource.path = 'source'\nneeds = 'demo'\ncheck.gpu-code = false\n\
         script = 'rm demo.py; python -c \"import demo; print(demo.answer)\" > top.py; python pack.py top top.py'",
    );
    // As in pip's packages, the runtime has no name that the linker looks for.
    sandbox.write_program("home/cuda/bin/nvcc", "");
    sandbox.write("home/cuda/include/cuda_runtime_api.h", "#define CUDART_VERSION 13000\n");
    sandbox.sh("cd home/cuda; mkdir -p lib extras/CUPTI/lib64; \
        echo 'int runtime(void) { return 40; }' | cc -shared -fPIC -x c - -Wl,-soname,libcudart.so.13 -o lib/libcudart.so.13; \
        echo 'int profiler(void) { return 2; }' | cc -shared -fPIC -x c - -Wl,-soname,libcupti.so -o extras/CUPTI/lib64/libcupti.so");
    sandbox.build(&["--toolkit", "home/cuda", "--arch", "8.0"]);
    assert_eq!(sandbox.sh("ls home/cuda/lib"), "libcudart.so.13");

    sandbox.sh("printf '\\n[install]\\nchecks = \"[[ $LD_LIBRARY_PATH != *cuda* ]]\"' >> wheelkiln.toml");
    sandbox.run(&["install", "--into", "venv"]).success();
    assert_eq!(sandbox.sh("rm -r .wheelkiln; env -i venv/bin/python -c 'import demo; print(demo.answer)'"), "42");
}
