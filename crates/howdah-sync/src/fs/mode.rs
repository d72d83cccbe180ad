//! The first operand of `chmod`.

use std::str::FromStr;

use howdah_core::{Error, Result};

const STICKY: u32 = 0o1000;

/// An octal mode, or clauses such as `g+w,o=rX`.
#[derive(Clone, Debug)]
pub struct ModeChange(Vec<Clause>);

#[derive(Clone, Debug)]
struct Clause {
    clear: u32,
    set: u32,
    /// `X`: set only on a folder, or a file that someone may already run.
    set_if_runnable: u32,
}

impl ModeChange {
    pub(super) fn applied_to(&self, mode: u32, is_folder: bool) -> u32 {
        let is_runnable = is_folder || mode & 0o111 != 0;
        self.0.iter().fold(mode, |mode, clause| {
            mode & !clause.clear
                | clause.set
                | if is_runnable {
                    clause.set_if_runnable
                } else {
                    0
                }
        })
    }
}

impl FromStr for ModeChange {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let clauses = match u32::from_str_radix(text, 8) {
            Ok(mode @ ..=0o1777) if text.len() >= 3 => Some(vec![Clause {
                clear: u32::MAX,
                set: mode,
                set_if_runnable: 0,
            }]),
            _ => text.split(',').map(clause).collect(),
        };
        clauses
            .map(Self)
            .ok_or_else(|| Error::usage("write a mode such as 750 or g+w,o-rwx"))
    }
}

fn clause(text: &str) -> Option<Clause> {
    let (who, rest) = text.split_at(text.find(['+', '-', '='])?);
    let (operator, rights) = rest.split_at(1);
    let bits_of = |letters: &str, known: &[(char, u32)]| {
        letters.chars().try_fold(0, |all, letter| {
            Some(all | known.iter().find(|(name, _)| *name == letter)?.1)
        })
    };
    let classes = [('u', 0o700), ('g', 0o070), ('o', 0o007), ('a', 0o777)];
    let who = bits_of(if who.is_empty() { "a" } else { who }, &classes)?;
    let kinds = [
        ('r', 0o444),
        ('w', 0o222),
        ('x', 0o111),
        ('X', 0),
        ('t', STICKY),
    ];
    let bits = bits_of(rights, &kinds)? & (who | STICKY);
    let if_runnable = if rights.contains('X') { who & 0o111 } else { 0 };
    let (clear, set, set_if_runnable) = match operator {
        "+" => (0, bits, if_runnable),
        "-" => (bits | if_runnable, 0, 0),
        _ => (who, bits, if_runnable),
    };
    Some(Clause {
        clear,
        set,
        set_if_runnable,
    })
}
