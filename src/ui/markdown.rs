//! Pull-request comments, in which the user's names and data stay text.

/// GitHub takes 65,536 characters, and a plan and its audit may share one comment.
const LONGEST_COMMENT: usize = 32_000;

/// Text that neither Markdown, HTML nor GitHub's mentions will act on, fit for a table's cell.
pub fn code(text: &str) -> String {
    let chars: Vec<char> = text.chars().collect();
    let is_word_at = |at: Option<usize>| {
        at.and_then(|at| chars.get(at)).is_some_and(|c| c.is_alphanumeric() || *c == '_')
    };
    let escaped = chars.iter().enumerate().map(|(at, &c)| match c {
        '\n' => "⏎".to_owned(),
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        _ if c.is_control() => "�".into(),
        // Between two letters, an underscore is no emphasis.
        '_' if is_word_at(at.checked_sub(1))
            && is_word_at(Some(at + 1))
            && !text.contains("__") =>
        {
            "_".into()
        }
        ':' if chars.get(at + 1) != Some(&'/') => ":".into(),
        _ if c.is_ascii_punctuation() && !".,-+=/()'\"%?;".contains(c) => {
            format!("&#{};", c as u32)
        }
        _ => c.to_string(),
    });
    format!("<code>{}</code>", escaped.collect::<String>())
}

/// A block of at most `lines` lines, inside a fence that nothing in it can close.
pub fn fenced(language: &str, text: &str, lines: usize) -> String {
    let mut shown: Vec<String> =
        text.lines().take(lines).map(|line| line.chars().take(300).collect()).collect();
    let hidden = text.lines().count() - shown.len();
    shown.extend(
        (hidden > 0).then(|| format!("… and {}", super::count(hidden as u64, "more line"))),
    );
    let shown = shown.join("\n");
    let longest_run = shown.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{shown}\n{fence}")
}

/// At most `limit` rows, and a line that counts the rest.
pub fn table(head: &[String], rows: &[Vec<String>], limit: usize) -> String {
    let line = |cells: &[String]| format!("| {} |\n", cells.join(" | "));
    let mut table = line(head) + &line(&vec!["---".to_owned(); head.len()]);
    table.extend(rows.iter().take(limit).map(|row| line(row)));
    if rows.len() > limit {
        table += &format!("\n… and {} more.", super::number((rows.len() - limit) as u64));
    }
    table.trim_end().to_owned()
}

pub fn head<const N: usize>(names: [&str; N]) -> [String; N] {
    names.map(str::to_owned)
}

pub fn folded(summary: &str, body: &str) -> String {
    format!("<details><summary>{summary}</summary>\n\n{body}\n\n</details>")
}

/// Joins the blocks that fit. Each is whole or absent, so that no fence or fold is left open.
pub fn comment(blocks: impl IntoIterator<Item = String>) -> String {
    let (mut comment, mut left_out) = (String::new(), 0);
    for block in blocks.into_iter().filter(|block| !block.is_empty()) {
        if comment.len() + block.len() + 200 > LONGEST_COMMENT {
            left_out += 1;
        } else {
            comment += &(block + "\n\n");
        }
    }
    if left_out > 0 {
        let sections = super::count(left_out, "section");
        comment += &format!("_{sections} left out for length. `--json` has everything._\n");
    }
    comment
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn p6_data_stays_text() {
        assert_eq!(
            code("a|b `c` <i>@ann</i> *d* _e_ f_g\n[h](http://i)"),
            "<code>a&#124;b &#96;c&#96; &lt;i&gt;&#64;ann&lt;/i&gt; &#42;d&#42; &#95;e&#95; f_g⏎\
             &#91;h&#93;(http&#58;//i)</code>"
        );
        assert_eq!(fenced("", "````\nb\nc", 2), "`````\n````\nb\n… and 1 more line\n`````");
    }

    #[test]
    fn a_long_comment_loses_whole_blocks() {
        let comment = comment((0..100).map(|_| fenced("", &"語".repeat(300), 1)));
        assert!(comment.len() <= LONGEST_COMMENT && comment.contains("left out for length"));
        assert_eq!(comment.matches("```").count() % 2, 0);
    }
}
