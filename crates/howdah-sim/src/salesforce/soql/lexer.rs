//! Cuts SOQL into tokens.

use std::fmt;
use std::iter::Peekable;
use std::str::Chars;

use crate::salesforce::refusal::{Answer, Refusal};

const MAX_STRING_CHARS: usize = 4000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Token {
    /// A name, keyword, number or time.
    Word(String),
    Quoted(String),
    Symbol(String),
    End,
}

impl Token {
    pub fn is(&self, expected: &str) -> bool {
        matches!(self, Self::Word(text) | Self::Symbol(text) if text.eq_ignore_ascii_case(expected))
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(text) | Self::Quoted(text) | Self::Symbol(text) => f.write_str(text),
            Self::End => f.write_str("<EOF>"),
        }
    }
}

pub fn tokens(soql: &str) -> Answer<Vec<Token>> {
    let in_word = |c: &char| c.is_ascii_alphanumeric() || "_.:+-".contains(*c);
    let mut chars = soql.chars().peekable();
    let mut tokens = Vec::new();
    while let Some(first) = chars.next() {
        let mut text = String::from(first);
        tokens.push(match first {
            _ if first.is_ascii_whitespace() => continue,
            '\'' => Token::Quoted(quoted(&mut chars)?),
            '(' | ')' | ',' | '=' => Token::Symbol(text),
            '<' | '>' | '!' => {
                text.extend(chars.next_if(|&next| next == '=' || (first, next) == ('<', '>')));
                Token::Symbol(text)
            }
            _ if in_word(&first) => {
                text.extend(std::iter::from_fn(|| chars.next_if(in_word)));
                Token::Word(text)
            }
            _ => return Err(Refusal::malformed(format!("unexpected token: '{first}'"))),
        });
    }
    Ok(tokens)
}

fn quoted(chars: &mut Peekable<Chars>) -> Answer<String> {
    let mut text = String::new();
    for _ in 0..=MAX_STRING_CHARS {
        match chars.next() {
            Some('\'') => return Ok(text),
            Some('\\') => text.push(match chars.next() {
                Some('n' | 'N') => '\n',
                Some('r' | 'R') => '\r',
                Some('t' | 'T') => '\t',
                Some(same @ ('\'' | '"' | '\\')) => same,
                _ => return Err(Refusal::malformed("Invalid string literal")),
            }),
            None | Some('\n' | '\r') => return Err(Refusal::malformed("unterminated string")),
            Some(other) => text.push(other),
        }
    }
    Err(Refusal::malformed("string literal is too long"))
}
