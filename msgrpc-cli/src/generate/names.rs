//! Identifiers from any text. They are ASCII, since languages disagree on what else is a letter, and Python
//! takes some different letters for the same. None starts with `_` or `$`: those are the generator's own.

use std::collections::HashSet;

use deunicode::deunicode;
use heck::{ToLowerCamelCase, ToSnakeCase, ToUpperCamelCase};

/// Names that must differ from each other, and from the reserved ones.
pub struct Scope {
    reserved: HashSet<String>,
    taken: HashSet<String>,
}

pub fn pascal(text: &str) -> String {
    let ascii = deunicode(text);
    // Case conversion would turn `HTTPError` into `HttpError`.
    if is_plain(&ascii) && ascii.starts_with(char::is_uppercase) {
        ascii
    } else {
        ascii.to_upper_camel_case()
    }
}

/// Whether the text can be written as a name in every language, keywords apart.
pub fn is_plain(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl Scope {
    /// Each of `reserved` holds words between spaces.
    pub fn new(reserved: &[&str]) -> Self {
        let reserved =
            reserved.iter().flat_map(|words| words.split_whitespace()).map(str::to_owned).collect();
        Self { reserved, taken: HashSet::new() }
    }

    pub fn pascal(&mut self, text: &str) -> String {
        self.identifier(pascal(text), "N")
    }

    pub fn snake(&mut self, text: &str) -> String {
        self.identifier(deunicode(text).to_snake_case(), "n")
    }

    pub fn camel(&mut self, text: &str) -> String {
        self.identifier(deunicode(text).to_lower_camel_case(), "n")
    }

    fn identifier(&mut self, word: String, initial: &str) -> String {
        self.verbatim(if is_plain(&word) { word } else { format!("{initial}{word}") })
    }

    /// A reserved name gains `_`, and a taken one `_2`, `_3` and so on.
    pub fn verbatim(&mut self, wanted: String) -> String {
        let mut name = if self.reserved.contains(&wanted) { format!("{wanted}_") } else { wanted.clone() };
        let mut number = 1;
        while !self.taken.insert(name.clone()) {
            number += 1;
            name = format!("{wanted}_{number}");
        }
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_becomes_a_distinct_identifier() {
        let mut scope = Scope::new(&["if class"]);
        let texts =
            ["readValue", "read_value", "read_value_2", "class", "Class", "3d", "", "*/", "größe", "__x"];
        assert_eq!(
            texts.map(|text| scope.snake(text)).join(" "),
            "read_value read_value_2 read_value_2_2 class_ class_2 n3d n n_2 grosse x"
        );
        assert_eq!(["HTTPError", "http error"].map(|text| scope.pascal(text)), ["HTTPError", "HttpError"]);
    }
}
