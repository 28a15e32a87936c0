//! The job script for one build.

use camino::{Utf8Path, Utf8PathBuf};

use crate::model::env::Variables;
use crate::model::secrets::Secrets;
use crate::model::shell;
use crate::sys::env;
use crate::workspace::layout::Folders;

/// A build stops within two seconds, and Slurm may send this up to a minute earlier still.
const WARNING: &str = "--signal=B:USR1@60";

pub struct Script {
    /// sbatch's. They are given on its command line too, where any text is safe.
    pub options: Vec<String>,
    cwd: Utf8PathBuf,
    /// The command as shell code.
    command: String,
    /// The secrets in the command. They reach the job through sbatch's environment, and so are in no file.
    pub secrets: Variables,
}

pub fn log(folders: &Folders, job: &str) -> Utf8PathBuf {
    folders.out.join(format!("logs/slurm-{job}.log"))
}

impl Script {
    /// `chosen` are the user's options, which come last and so win.
    pub fn new(name: &str, folders: &Folders, chosen: &[String], cwd: &Utf8Path, command: &[String]) -> Self {
        let escaped = Folders { out: folders.out.as_str().replace('%', "%%").into(), ..folders.clone() };
        let own = [format!("--job-name={name}"), format!("--output={}", log(&escaped, "%j"))];
        let usual = ["--open-mode=append", "--nodes=1", "--ntasks=1", "--requeue", WARNING].map(str::to_owned);
        let (known, mut secrets) = (Secrets::in_arguments(command, &env::all()), Variables::new());
        let words: Vec<_> = command.iter().map(|word| known.quote(word, &mut secrets)).collect();
        Self { options: [&own[..], &usual, chosen].concat(), cwd: cwd.to_owned(), command: words.join(" "), secrets }
    }

    pub fn text(&self) -> String {
        // sbatch has a quoting of its own, which cannot hold these.
        let fits = |word: &String| !word.contains(|c: char| c.is_control() || "\"\\".contains(c));
        let quote = |word: &String| if shell::quote(word) == *word { word.clone() } else { format!("\"{word}\"") };
        let directive = |words: &[String]| {
            if words.iter().all(fits) {
                format!("#SBATCH {}\n", words.iter().map(quote).collect::<Vec<_>>().join(" "))
            } else {
                format!("# Give sbatch this on its command line: {words:?}\n")
            }
        };
        let directives: String = self.options.chunk_by(|_, next| !next.starts_with('-')).map(directive).collect();
        format!(
            "#!/bin/bash\n{directives}cd {} || exit 3\n# The warning signal goes to this process alone, hence exec.\nexec {}\n",
            shell::quote(&self.cwd),
            self.command
        )
    }
}
