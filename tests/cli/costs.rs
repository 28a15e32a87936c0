//! A profile's table of costs, which gives a first build its order and its time left.

use crate::support::Sandbox;

fn project(costs: &str) -> Sandbox {
    let sandbox = Sandbox::with_demo("costs = 'costs.csv'\nscript = 'ninja; python pack.py demo demo.py'");
    let edges = ["a", "b", "c"].map(|name| {
        sandbox.write(&format!("source/{name}.c"), format!("int {name};\n"));
        format!("build {name}.c.o: cc {name}.c\n")
    });
    // The last file waits for the others, and keeps the build going while their progress is read.
    let ninja = format!("rule cc\n  command = $wait cc -c $in -o $out\n{}", edges.concat());
    sandbox.write("source/build.ninja", format!("{} | a.c.o b.c.o\n  wait = sleep 1;\n", ninja.trim_end()));
    sandbox.write("costs.csv", costs);
    sandbox
}

#[test]
fn a_first_build_foresees_the_heavy_file_at_its_end() {
    needs!("cc", "ninja");
    let sandbox = project("output,seconds,peak_mib\na.c.o,0.1,20\nb.c.o,0.1,20\nc.c.o,100000,20\n");
    let progress = sandbox.build(&[]).events("progress");
    let before_last = progress.iter().find(|event| event["done"] == 2 && event["total"] == 3).unwrap();
    assert!(before_last["seconds_left"].as_u64() > Some(10_000), "{before_last}");

    sandbox.write("costs.csv", "output,seconds,peak_mib\n");
    assert!(sandbox.build(&[]).ran().is_empty());
}

#[test]
fn a_table_that_cannot_be_read_is_refused_with_its_fault() {
    project("output;seconds;peak_mib\na.c.o;1;20\n").run(&["plan"]).fails(2, &["costs.csv", "commas"]);
    project("output,seconds,peak_mib\na.c.o,soon,20\n").run(&["plan"]).fails(2, &["costs.csv", "line: 2"]);
}
