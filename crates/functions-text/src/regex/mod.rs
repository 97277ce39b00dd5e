//! Java's regular expressions, on Rust's engines.
//!
//! `syntax` rewrites a pattern so that nothing is left to an engine's own idea of a flag, a class or a line. The `regex`
//! crate runs in linear time, and is used wherever it can be. Look-around and back-references need `fancy-regex`.

mod classes;
mod escapes;
mod replacement;
mod syntax;

use std::ops::Range;

use fancy_regex::CompileError;
use unskew_plan::{Error, Result, UNSUPPORTED_FEATURE};

use self::escapes::CONTINUATION;
pub use self::replacement::Replacement;
use self::syntax::{Engine, LineEnds, Translation, translate};
use crate::conditions::{ILLEGAL_ARGUMENT, excerpt};

/// For a compiled pattern. A counted repetition of a Unicode class is large.
const MAX_BYTES: usize = 100 << 20;

/// For one search.
const MAX_BACKTRACKING_STEPS: usize = 100_000_000;

pub struct Pattern {
    source: String,
    /// The one character that it matches, if it is no more than that.
    character: Option<char>,
    /// Right for a text without the line ends that it was translated to ignore.
    linear: Option<(regex::Regex, LineEnds)>,
    backtracking: Option<fancy_regex::Regex>,
    /// With `\G`, a search after an empty match must start at that match, and not find it again.
    after_empty_match: Option<fancy_regex::Regex>,
    /// One for each group, from 1.
    names: Vec<Option<String>>,
}

/// Where the whole match is, and then each group if they were asked for.
pub type Groups = [Option<Range<usize>>];

impl Pattern {
    pub fn new(source: &str) -> Result<Self> {
        let unsupported = |error: &dyn std::fmt::Display| {
            let reason = error.to_string();
            let reason = reason.lines().last().unwrap_or_default();
            UNSUPPORTED_FEATURE.error(format!("the pattern {} is not supported: {reason}", excerpt(source)))
        };
        let backtracking = |text: &str| {
            let mut builder = fancy_regex::RegexBuilder::new(text);
            builder.backtrack_limit(MAX_BACKTRACKING_STEPS).delegate_size_limit(MAX_BYTES);
            builder.build().map_err(|error| match &error {
                fancy_regex::Error::CompileError(cause)
                    if matches!(**cause, CompileError::VariableLookBehindRequiresFeature) =>
                {
                    unsupported(&"a lookbehind must have one length; write `(?<=ab|abc)` for `(?<=abc?)`")
                }
                _ => unsupported(&error),
            })
        };
        let Translation { text, names, needs_backtracking, line_ends, continues } = translate(source, Engine::Linear)?;
        let mut pattern = Self {
            source: source.into(),
            character: plain_character(source),
            linear: None,
            backtracking: None,
            after_empty_match: None,
            names,
        };
        if !needs_backtracking {
            let linear = regex::RegexBuilder::new(&text).size_limit(MAX_BYTES).build();
            pattern.linear = Some((linear.map_err(|error| unsupported(&error))?, line_ends));
        }
        if needs_backtracking || line_ends != LineEnds::Irrelevant {
            let text = translate(source, Engine::Backtracking)?.text;
            pattern.backtracking = Some(backtracking(&text)?);
            if continues {
                pattern.after_empty_match = Some(backtracking(&format!("(?!{CONTINUATION})(?:{text})"))?);
            }
        }
        Ok(pattern)
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn group_count(&self) -> usize {
        self.names.len()
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        match self.linear_for(text) {
            Some(linear) => Ok(linear.is_match(text)),
            None => Ok(self.matches(text, false).next()?.is_some()),
        }
    }

    /// Finding the groups takes longer than finding the match.
    pub fn matches<'a>(&'a self, text: &'a str, with_groups: bool) -> Matches<'a> {
        Matches {
            pattern: self,
            linear: self.linear_for(text),
            text,
            with_groups,
            whole: None,
            groups: Vec::new(),
            has_ended: false,
        }
    }

    /// Gives at most `limit` parts. An empty match at the start cuts off nothing.
    pub fn split<'a>(&self, text: &'a str, limit: usize, mut part: impl FnMut(&'a str)) -> Result<()> {
        if let Some(separator) = self.character {
            text.splitn(limit, separator).for_each(part);
            return Ok(());
        }
        let mut matches = self.matches(text, false);
        let mut start = 0;
        let mut parts = 1;
        while parts < limit
            && let Some((cut, _)) = matches.next()?
        {
            // Spark leaves out the empty part that the empty pattern would cut off at the end.
            if cut.end > 0 && !(self.source.is_empty() && cut.start == text.len()) {
                part(&text[start..cut.start]);
                start = cut.end;
                parts += 1;
            }
        }
        part(&text[start..]);
        Ok(())
    }

    fn linear_for(&self, text: &str) -> Option<&regex::Regex> {
        self.linear.as_ref().filter(|(_, line_ends)| !line_ends.occur_in(text)).map(|(linear, _)| linear)
    }
}

fn plain_character(source: &str) -> Option<char> {
    match source.as_bytes() {
        [plain] if !br".$|()[{^?*+\".contains(plain) => Some(char::from(*plain)),
        [b'\\', escaped] if escaped.is_ascii_punctuation() => Some(char::from(*escaped)),
        _ => None,
    }
}

/// The matches in one text. Unlike Rust's engines, Java finds an empty match directly after another match.
pub struct Matches<'a> {
    pattern: &'a Pattern,
    linear: Option<&'a regex::Regex>,
    text: &'a str,
    with_groups: bool,
    /// The last match.
    whole: Option<Range<usize>>,
    /// Empty unless they were looked for.
    groups: Vec<Option<Range<usize>>>,
    has_ended: bool,
}

impl Matches<'_> {
    pub fn next(&mut self) -> Result<Option<(Range<usize>, &Groups)>> {
        let last = self.whole.take();
        let mut start = last.as_ref().map_or(0, |last| last.end);
        let mut backtracking = self.pattern.backtracking.as_ref();
        if last.is_some_and(|last| last.is_empty()) {
            match (self.text[start..].chars().next(), &self.pattern.after_empty_match) {
                (None, _) => self.has_ended = true,
                (_, Some(resumed)) => backtracking = Some(resumed),
                (Some(skipped), None) => start += skipped.len_utf8(),
            }
        }
        self.groups.clear();
        if !self.has_ended {
            self.search(start, backtracking).map_err(|_| too_costly(self.pattern))?;
        }
        if let Some(whole) = self.groups.first() {
            self.whole.clone_from(whole);
        }
        self.has_ended = self.whole.is_none();
        let groups = if self.groups.is_empty() { std::slice::from_ref(&self.whole) } else { &self.groups };
        Ok(self.whole.clone().map(|whole| (whole, groups)))
    }

    fn search(&mut self, start: usize, backtracking: Option<&fancy_regex::Regex>) -> fancy_regex::Result<()> {
        match (self.linear, backtracking) {
            (Some(linear), _) if self.with_groups => {
                let groups = linear.captures_at(self.text, start);
                // The engine drops a group that can never match, such as `(a){0}`.
                let ranges = groups
                    .iter()
                    .flat_map(|groups| (0..=self.pattern.group_count()).map(|group| Some(groups.get(group)?.range())));
                self.groups.extend(ranges);
            }
            (Some(linear), _) => self.whole = linear.find_at(self.text, start).map(|whole| whole.range()),
            (None, Some(backtracking)) => {
                if let Some(groups) = backtracking.captures_from_pos(self.text, start)? {
                    self.groups.extend((0..=self.pattern.group_count()).map(|group| Some(groups.get(group)?.range())));
                }
            }
            (None, None) => {}
        }
        Ok(())
    }
}

fn too_costly(pattern: &Pattern) -> Error {
    ILLEGAL_ARGUMENT
        .error(format!("the pattern {} backtracks too much on one of the strings", excerpt(&pattern.source)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conditions::PATTERN;

    /// The text with brackets round each match.
    fn marked(source: &str, text: &str) -> String {
        let pattern = Pattern::new(source).unwrap();
        let mut out = String::new();
        Replacement::new("<$0>", &pattern).apply(&pattern, text, &mut out).unwrap();
        out
    }

    #[test]
    fn common_patterns_run_in_linear_time() {
        for source in [r"^(\w+)@(\w+)\.org$", r"(?im)^\bab\b$", r"(a+)+$"] {
            assert!(Pattern::new(source).unwrap().linear_for("a line").is_some(), "{source}");
        }
    }

    #[test]
    fn both_engines_find_the_same() {
        let sources = [
            r"\b\w",
            r"\B",
            r"x*",
            r"(?i)[^a-c]+",
            r"(?iu)É",
            r"[a-e&&[^bd]]",
            r"[]^-]",
            r"[\uD800-\uDFFF]|\P{L}",
            r"(?U)\w+\b",
            r"(a|)+?$",
            r"(?:|a)b{1,}",
            r"()*c",
            r"(?:^)?a|\b+",
            r"(?:(?:))*c",
            r"(?m)^.|.$",
        ];
        for source in sources {
            for text in ["abc xxé-]", "ÉAB", "b"] {
                assert_eq!(marked(source, text), marked(&format!("(?:{source})(?!~)"), text), "{source} on {text}");
            }
        }
    }

    #[test]
    fn one_character_splits_as_its_pattern_does() {
        let parts = |source: &str, limit| {
            let mut parts = Vec::new();
            Pattern::new(source).unwrap().split("|a.|é,,b] |", limit, |part| parts.push(part)).unwrap();
            parts
        };
        for source in [",", " ", "]", "|", ".", r"\|", r"\."] {
            for limit in [1, 2, usize::MAX] {
                assert_eq!(parts(source, limit), parts(&format!("(?:{source})"), limit), "{source}");
            }
        }
    }

    #[test]
    fn anchors_heed_the_ends_of_lines() {
        assert_eq!(marked("$", "a\r\n"), "a<>\r\n<>");
        assert_eq!(marked("(?m)^", "a\r\nb\n"), "<>a\r\n<>b\n");
        assert_eq!(marked("(?m)$?a", "a\n"), "<a>\n");
    }

    #[test]
    fn a_search_continues_from_the_last_match() {
        assert_eq!(marked(r"(?<=\G..)", "abcde"), "ab<>cd<>e");
        assert_eq!(marked(r"\Ga", "aaba"), "<a><a>ba");
    }

    #[test]
    fn a_pattern_that_java_refuses_is_invalid() {
        for source in ["(", ")", "[a", "[]", "*", "a**", "a{", "a{2,1}", "[b-a]", r"\y", r"\", "(?P<n>a)", r"\p{X}"] {
            assert!(Pattern::new(source).err().unwrap().is(&PATTERN), "{source}");
        }
    }

    #[test]
    fn deep_nesting_is_refused() {
        assert!(Pattern::new(&"(".repeat(100_000)).err().unwrap().is(&UNSUPPORTED_FEATURE));
        assert!(Pattern::new(&"[".repeat(100_000)).err().unwrap().is(&UNSUPPORTED_FEATURE));
    }
}
