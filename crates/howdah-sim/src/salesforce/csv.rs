//! Bulk 2.0's CSV: a header on every page, and every value quoted, nulls too.

use super::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dialect {
    pub delimiter: char,
    pub line_ending: &'static str,
}

impl Dialect {
    pub const DEFAULT: Self = Self {
        delimiter: ',',
        line_ending: "\n",
    };

    pub fn write_line<V: AsRef<Value>>(self, out: &mut String, values: impl Iterator<Item = V>) {
        for (position, value) in values.enumerate() {
            if position > 0 {
                out.push(self.delimiter);
            }
            out.push('"');
            match value.as_ref() {
                Value::Text(text) if text.contains('"') => out.push_str(&text.replace('"', "\"\"")),
                other => other.write(out),
            }
            out.push('"');
        }
        out.push_str(self.line_ending);
    }

    pub fn header<'a>(self, names: impl Iterator<Item = &'a str>) -> String {
        let mut line = String::new();
        self.write_line(&mut line, names.map(Value::from));
        line
    }
}

impl AsRef<Value> for Value {
    fn as_ref(&self) -> &Value {
        self
    }
}
