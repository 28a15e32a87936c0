//! What a run of the program said.

use std::process::Command;

use serde_json::Value;

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn success(self) -> Self {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self
    }

    /// It ended with `status`, said each of `parts`, and offered help.
    #[track_caller]
    pub fn fails(&self, status: i32, parts: &[&str]) {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        self.says(parts);
        // clap ends its own errors with a pointer to `--help`.
        let is_help = |line: &str| line.starts_with("  help: ") || line.starts_with("For more information, try");
        assert!(self.stderr.lines().any(is_help), "no help in:\n{}", self.stderr);
    }

    #[track_caller]
    pub fn says(&self, parts: &[&str]) {
        for part in parts {
            assert!(
                self.stderr.contains(part) || self.stdout.contains(part),
                "no `{part}` in:\n{}{}",
                self.stdout,
                self.stderr
            );
        }
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn events(&self, kind: &str) -> Vec<Value> {
        let all = self.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        all.filter(|event| event["event"] == kind).collect()
    }

    /// The steps that ran, without their components.
    pub fn ran(&self) -> Vec<String> {
        self.events("step-started").iter().map(|event| event["step"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    pub fn reason(&self, step: &str) -> String {
        let event = self.events("step-started").into_iter().find(|event| event["step"] == step);
        event.unwrap_or_else(|| panic!("{step} did not run"))["reason"].as_str().unwrap().to_owned()
    }

    /// The name of each compiled file, and whether it came from the cache.
    pub fn compiled(&self) -> Vec<(String, bool)> {
        let compiles = self.events("compiled").into_iter().filter(|event| event["work"] == "compile");
        let name = |event: &Value| event["inputs"][0].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
        let mut files: Vec<_> = compiles.map(|event| (name(&event), event["cached"] == true)).collect();
        files.sort();
        files
    }

    /// A variable of the build step, in the output of `plan --json`.
    pub fn planned(&self, name: &str) -> Option<String> {
        let plan = self.json();
        let build = plan["steps"].as_array().unwrap().iter().find(|step| step["step"] == "build").unwrap();
        let command = build["actions"].as_array().unwrap().iter().find(|action| action["action"] == "run").unwrap();
        command["env"][name]["value"].as_str().map(str::to_owned)
    }
}
