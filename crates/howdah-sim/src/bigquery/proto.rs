//! Rows in protocol buffers, read by the descriptor that came with them.

use base64::{Engine, engine::general_purpose::STANDARD};
use prost::{
    Message,
    encoding::{WireType, decode_key, decode_varint},
};
use prost_types::field_descriptor_proto::{Label, Type as Wire};

use super::{
    tables::{Field, Mode, Type, position},
    value::{self, Cell, Flaw, flaw},
};

/// `DescriptorProto`, with the option that `prost_types` would drop.
#[derive(Clone, Message)]
pub(super) struct Descriptor {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "2")]
    fields: Vec<Declared>,
    #[prost(message, repeated, tag = "3")]
    nested: Vec<Descriptor>,
}

#[derive(Clone, Message)]
struct Declared {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(uint32, tag = "3")]
    number: u32,
    #[prost(enumeration = "Label", tag = "4")]
    label: i32,
    #[prost(enumeration = "Wire", tag = "5")]
    wire: i32,
    #[prost(string, tag = "6")]
    type_name: String,
    #[prost(message, optional, tag = "8")]
    options: Option<Options>,
}

#[derive(Clone, Message)]
struct Options {
    #[prost(string, optional, tag = "454943157")]
    column_name: Option<String>,
}

/// How a message's fields map to columns.
pub(super) struct Layout(Vec<Slot>);

struct Slot {
    number: u32,
    column: usize,
    wire: Wire,
    members: Layout,
}

impl Layout {
    /// Matches `message`, whose types are nested in `root`, to the columns.
    pub fn new(message: &Descriptor, root: &Descriptor, fields: &[Field]) -> Result<Self, String> {
        let slots = message.fields.iter().map(|declared| {
            let (name, wire) = (&declared.name, declared.wire());
            if name.starts_with(|it: char| it.is_ascii_digit())
                || name.contains(|it: char| !it.is_ascii_alphanumeric() && it != '_')
            {
                return Err(format!(
                    "Invalid proto schema: \"{name}\" is not a valid identifier."
                ));
            }
            let name = declared
                .options
                .as_ref()
                .and_then(|it| it.column_name.as_ref())
                .unwrap_or(name);
            let column = position(fields, name).ok_or_else(|| {
                format!("Input schema has more fields than BigQuery schema, extra fields: '{name}'")
            })?;
            let field = &fields[column];
            if !suits(wire, field.kind)
                || (declared.label() == Label::Repeated) != (field.mode == Mode::Repeated)
            {
                return Err(format!(
                    "The proto field mismatched with BigQuery field at {name}"
                ));
            }
            let mut members = Self(Vec::new());
            if wire == Wire::Message {
                let mut known = message.nested.iter().chain(&root.nested);
                let record =
                    known.find(|it| declared.type_name.rsplit('.').next() == Some(&it.name));
                let record =
                    record.ok_or_else(|| format!("\"{}\" is not defined.", declared.type_name))?;
                members = Self::new(record, root, &field.fields)?;
            }
            Ok(Slot {
                number: declared.number,
                column,
                wire,
                members,
            })
        });
        slots.collect::<Result<_, _>>().map(Self)
    }

    /// With `uses_defaults`, a field without a value is like a column that the descriptor lacks.
    pub fn read(
        &self,
        fields: &[Field],
        mut bytes: &[u8],
        uses_defaults: bool,
    ) -> Result<Vec<Cell>, Flaw> {
        let malformed = || (String::new(), "The row cannot be parsed.".to_owned());
        let mut cells = vec![None; fields.len()];
        for slot in self.0.iter().filter(|_| !uses_defaults) {
            cells[slot.column] = Some(Cell::Null);
        }
        while !bytes.is_empty() {
            let (number, framing) = decode_key(&mut bytes).map_err(|_| malformed())?;
            let slot = self
                .0
                .iter()
                .find(|slot| slot.number == number)
                .ok_or_else(malformed)?;
            let field = &fields[slot.column];
            let cell = match (slot.wire, framing) {
                (Wire::Double, WireType::SixtyFourBit) => {
                    let bits = bytes.split_off(..8).and_then(|it| it.try_into().ok());
                    Cell::Text(value::float(f64::from_le_bytes(
                        bits.ok_or_else(malformed)?,
                    )))
                }
                (Wire::Int32 | Wire::Int64 | Wire::Bool, WireType::Varint) => {
                    let number = decode_varint(&mut bytes).map_err(|_| malformed())? as i64;
                    let text = match field.kind {
                        Type::Boolean => Some((number != 0).to_string()),
                        Type::Date => value::day(number),
                        Type::Timestamp => value::timestamp(number),
                        _ => Some(number.to_string()),
                    };
                    Cell::Text(text.ok_or_else(|| flaw(field, "The value is out of range."))?)
                }
                (Wire::String | Wire::Bytes | Wire::Message, WireType::LengthDelimited) => {
                    let length = decode_varint(&mut bytes).map_err(|_| malformed())?;
                    let content = bytes.split_off(..length as usize).ok_or_else(malformed)?;
                    match field.kind {
                        Type::Record => {
                            Cell::Many(slot.members.read(&field.fields, content, false)?)
                        }
                        Type::Bytes => Cell::Text(STANDARD.encode(content)),
                        _ => value::from_text(
                            field,
                            str::from_utf8(content).map_err(|_| malformed())?.to_owned(),
                        )?,
                    }
                }
                _ => return Err(malformed()),
            };
            match (&mut cells[slot.column], field.mode) {
                (Some(Cell::Many(items)), Mode::Repeated) => items.push(cell),
                (place, Mode::Repeated) => *place = Some(Cell::Many(vec![cell])),
                (place, _) => *place = Some(cell),
            }
        }
        value::complete(fields, cells)
    }
}

/// Numbers, booleans and timestamps cannot come as text.
fn suits(wire: Wire, kind: Type) -> bool {
    match kind {
        Type::Integer | Type::Timestamp => matches!(wire, Wire::Int64 | Wire::Int32),
        Type::Date => matches!(wire, Wire::Int32 | Wire::Int64 | Wire::String),
        Type::Float => wire == Wire::Double,
        Type::Boolean => wire == Wire::Bool,
        Type::Bytes => matches!(wire, Wire::Bytes | Wire::String),
        Type::Record => wire == Wire::Message,
        _ => wire == Wire::String,
    }
}
