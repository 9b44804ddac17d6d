//! Source lines with labels under them.

use annotate_snippets::{Annotation, AnnotationKind, Group, Renderer, Snippet};
use warpsift_ir::Excerpt;

use super::printable;

pub fn draw(groups: &[Group]) -> String {
    Renderer::styled().render(groups) + "\n"
}

pub fn of_excerpt(at: &Excerpt) -> Snippet<'_, Annotation<'_>> {
    let span = at.text.floor_char_boundary(at.span.start)..at.text.ceil_char_boundary(at.span.end);
    Snippet::source(&*at.text)
        .path(printable(&at.path))
        .annotation(AnnotationKind::Primary.span(span))
}
