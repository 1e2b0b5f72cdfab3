//! Lists of words that are written as one string, which rustfmt leaves compact.

pub fn is_listed(words: &str, word: &str) -> bool {
    words.split_ascii_whitespace().any(|listed| listed == word)
}
