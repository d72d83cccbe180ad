//! What ls and stat say of one file.

use howdah_core::{Error, Result};
use howdah_store::Entry;
use howdah_sync::fs::Item;

/// A bucket keeps no mode, which Hadoop shows as open to all.
fn mode(entry: &Entry) -> u32 {
    let unknown = if entry.is_folder { 0o777 } else { 0o666 };
    (entry.permissions.as_ref()).map_or(unknown, |known| known.mode)
}

/// Such as `drwxr-xr-x`.
pub fn mode_letters(entry: &Entry) -> String {
    let mode = mode(entry);
    let rights = (0..9).rev().zip("rwxrwxrwx".chars()).map(|(bit, letter)| {
        match (mode >> bit & 1 == 1, bit == 0 && mode & 0o1000 != 0) {
            (true, true) => 't',
            (false, true) => 'T',
            (true, false) => letter,
            (false, false) => '-',
        }
    });
    let kind = if entry.is_folder { 'd' } else { '-' };
    std::iter::once(kind).chain(rights).collect()
}

pub fn stat(format: &str, Item { entry, .. }: &Item) -> Result<String> {
    let known = entry.permissions.as_ref();
    let (mut line, mut letters) = (String::new(), format.chars());
    while let Some(letter) = letters.next() {
        if letter != '%' {
            line.push(letter);
            continue;
        }
        line += &match letters.next().unwrap_or('%') {
            'a' => format!("{:o}", mode(entry)),
            'A' => mode_letters(entry).split_off(1),
            'b' => entry.size.to_string(),
            'F' if entry.is_folder => "directory".to_owned(),
            'F' => "regular file".to_owned(),
            'g' => known.map_or("", |known| &known.group).to_owned(),
            'n' => entry.name.clone(),
            'r' => known
                .and_then(|known| known.replication)
                .unwrap_or((!entry.is_folder).into())
                .to_string(),
            'u' => known.map_or("", |known| &known.owner).to_owned(),
            'y' => entry.modified.strftime("%F %T").to_string(),
            'Y' => entry.modified.as_millisecond().to_string(),
            '%' => "%".to_owned(),
            other => {
                return Err(Error::usage(format!("stat cannot show %{other}"))
                    .remedy("Use %a, %A, %b, %F, %g, %n, %r, %u, %y or %Y"));
            }
        };
    }
    Ok(line)
}
