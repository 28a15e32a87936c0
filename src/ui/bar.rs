//! The live lines under a terminal's messages.

use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::event::Progress;

#[derive(Default)]
pub struct Bars(MultiProgress);

impl Bars {
    pub fn add(&self, title: String) -> Bar {
        let bar = self.0.add(ProgressBar::new_spinner());
        bar.set_style(style("{spinner} {prefix} {elapsed} {wide_msg}"));
        bar.set_prefix(title);
        bar.enable_steady_tick(Duration::from_millis(120));
        Bar(bar)
    }

    /// Writes a message above the bars. `suspend` would panic once the terminal is closed.
    pub fn say(&self, line: &str) {
        let _ = self.0.println(line);
    }

    /// Takes the bars away until their next tick.
    pub fn clear(&self) {
        let _ = self.0.clear();
    }
}

/// One step's line, which goes when this is dropped.
pub struct Bar(ProgressBar);

impl Bar {
    pub fn update(&self, progress: Progress, text: String) {
        if let Some(total) = progress.total {
            self.0.set_style(style("{spinner} {prefix} {elapsed} [{bar:24}] {wide_msg}"));
            self.0.set_length(total);
            self.0.set_position(progress.done);
        }
        self.0.set_message(text);
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates above are valid").progress_chars("=> ")
}
