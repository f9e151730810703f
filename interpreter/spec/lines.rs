//! A part of a file, as miette takes it.

use miette::{MietteError, MietteSpanContents, SourceCode, SourceSpan, SpanContents};

/// Some lines of a file, which know where in it they were.
pub(crate) struct Lines {
    pub file: String,
    /// From 0, as miette counts. The column is in characters.
    pub line: usize,
    pub column: usize,
    pub text: String,
}

impl SourceCode for Lines {
    fn read_span<'a>(
        &'a self,
        _: &SourceSpan,
        _: usize,
        _: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let (data, whole, count) = (self.text.as_bytes(), (0, self.text.len()).into(), self.text.lines().count());
        Ok(Box::new(MietteSpanContents::new_named(self.file.clone(), data, whole, self.line, self.column, count)))
    }
}
