//! A condition on rows, in whatever language its implementation reads.

use std::cmp::Ordering;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use howdah_core::Result;

/// A condition that is bound to a schema.
pub trait Filter: Send + Sync {
    /// Parses and types the condition. A task in another process does so again.
    fn bind(text: &str, schema: &Schema) -> Result<Self>
    where
        Self: Sized;

    /// The columns that it reads, as the schema spells them.
    fn columns(&self) -> &[String];

    /// Which rows pass. Terms of the outermost `AND` that need a column which the rows lack count
    /// as true, so this also prunes by partition values.
    fn holds_for(&self, rows: &RecordBatch) -> Result<Vec<bool>>;

    /// Simple things that are true of every row that passes.
    fn comparisons(&self) -> &[Comparison] {
        &[]
    }
}

/// `column OPERATOR value`, where the value is of the column's own kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    pub column: String,
    pub operator: Operator,
    pub value: Literal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Less,
    LessOrEqual,
    Equal,
    GreaterOrEqual,
    Greater,
}

#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub enum Literal {
    Boolean(bool),
    Integer(i64),
    Double(f64),
    /// Ordered by its bytes.
    Text(String),
    /// Days since 1970.
    Date(i32),
    /// Nanoseconds since 1970.
    Timestamp(i128),
}

impl Comparison {
    /// Whether any value from `least` to `greatest` could pass.
    pub fn may_hold_within(&self, least: &Literal, greatest: &Literal) -> bool {
        let order = |bound: &Literal| {
            let same_kind = std::mem::discriminant(bound) == std::mem::discriminant(&self.value);
            bound.partial_cmp(&self.value).filter(|_| same_kind)
        };
        let Some((least, greatest)) = order(least).zip(order(greatest)) else {
            return true;
        };
        match self.operator {
            Operator::Less => least == Ordering::Less,
            Operator::LessOrEqual => least.is_le(),
            Operator::Equal => least.is_le() && greatest.is_ge(),
            Operator::GreaterOrEqual => greatest.is_ge(),
            Operator::Greater => greatest == Ordering::Greater,
        }
    }
}
