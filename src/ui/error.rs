//! Shows an error: what failed, where, why, and what to do next.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use console::style;

use super::output::{message, wants_colour};
use crate::error::Error;
use crate::model::secrets::Secrets;

pub fn print_error(error: &Error) {
    let colour = wants_colour();
    match &error.place {
        Some(place) => {
            let span = place.span.start.min(place.text.len())..place.span.end.min(place.text.len());
            let text = Secrets::default().mask(&place.text);
            let snippet = Snippet::source(&text).path(&*place.file).annotation(AnnotationKind::Primary.span(span));
            let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
            message(renderer.render(&[Level::ERROR.primary_title(&error.message).element(snippet)]));
        }
        None => {
            message(format_args!("{}: {}", style("error").red().bold().force_styling(colour), error.message));
        }
    }
    for note in &error.notes {
        message(format_args!("  {note}"));
    }
    if let Some(help) = &error.help {
        message(format_args!("  {}: {help}", style("help").cyan().bold().force_styling(colour)));
    }
}
