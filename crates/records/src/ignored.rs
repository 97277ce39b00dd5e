//! Spark's options that change nothing where they are left over.

use crate::options::Options;

/// Spark ignores an option of one format or direction in the others, and jobs often give them, such as `header` for JSON.
const OF_OTHER_USES: &str = "allowBackslashEscapingAnyCharacter allowComments allowNonNumericNumbers
    allowNumericLeadingZeros allowSingleQuotes allowUnquotedControlChars allowUnquotedFieldNames charset
    charToEscapeQuoteEscaping codec columnNameOfCorruptRecord columnPruning comment compression dateFormat delimiter
    dropFieldIfAllNull emptyValue enableDateTimeParsingFallback encoding enforceSchema escape escapeQuotes extension
    header ignoreLeadingWhiteSpace ignoreNullFields ignoreTrailingWhiteSpace inferSchema inferTimestamp locale
    mergeSchema mode multiLine nanValue negativeInf nullValue overwriteSchema positiveInf preferDate prefersDecimal
    primitivesAsString quote quoteAll sep timestampFormat timestampNTZFormat timeZone unescapedQuoteHandling wholetext
    writeNonAsciiCharacterAsCodePoint";

/// Limits and buffers that our reader does not have. Types are inferred from all rows, which a sample only estimates.
const OF_SPARKS_MACHINERY: &str = "inputBufferSize maxCharsPerColumn maxColumns samplingRatio useUnsafeRow";

/// Call this after the reader or writer has taken the options that it obeys.
pub fn pass_over(options: &mut Options) {
    for name in OF_OTHER_USES.split_whitespace().chain(OF_SPARKS_MACHINERY.split_whitespace()) {
        options.take(name);
    }
}
