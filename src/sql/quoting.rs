//! Writing a name, a text or a shell word so that it stays one.

/// A name as an SQL identifier.
pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Text as an SQL string, for engines in which a backslash is plain text.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A name as one word of a shell command.
pub fn shell_word(name: &str) -> String {
    match name.chars().all(|c| c.is_alphanumeric() || "_.-/+:,@=".contains(c)) && !name.is_empty() {
        true => name.to_owned(),
        false => format!("'{}'", name.replace('\'', r"'\''")),
    }
}
