//! Parses a query and checks it against the org, refusing what Salesforce refuses.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::filter::{Filter, Test};
use super::lexer::{Token, tokens};
use crate::salesforce::refusal::{Answer, Refusal};
use crate::salesforce::table::Table;
use crate::salesforce::{Kind, Object, Org, Value};

const MAX_CHARS: usize = 100_000;
const MAX_OFFSET: u64 = 2000;
const MAX_NESTING: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Aggregate {
    Count,
    Min,
    Max,
}

/// Fields are positions in the object.
#[derive(Debug)]
pub enum Selection {
    Fields(Vec<usize>),
    Count,
    Aggregates(Vec<(Aggregate, usize, Option<String>)>),
}

#[derive(Debug)]
pub struct SortKey {
    pub field: usize,
    pub descending: bool,
    pub nulls_last: bool,
}

#[derive(Debug)]
pub struct Query<'a> {
    pub table: &'a Table,
    pub selection: Selection,
    pub filter: Filter,
    pub order: Vec<SortKey>,
    pub limit: Option<u64>,
    pub offset: Option<u64>,
}

/// The word after `FROM`, for the request log.
pub fn object_of(soql: &str) -> Option<String> {
    let mut words = soql.split_whitespace();
    words.find(|word| word.eq_ignore_ascii_case("FROM"))?;
    words.next().map(str::to_owned)
}

impl<'a> Query<'a> {
    pub fn parse(org: &'a Org, soql: &str) -> Answer<Self> {
        if soql.chars().count() > MAX_CHARS {
            let message = format!("SOQL statements can not be longer than {MAX_CHARS} characters");
            return Err(Refusal::malformed(message));
        }
        let tokens = tokens(soql)?;
        let mut from = tokens.iter().skip_while(|token| !token.is("FROM"));
        let table = find_table(org, from.nth(1).unwrap_or(&Token::End))?;
        let object = &table.object;
        let mut parser = Parser {
            object,
            rest: &tokens,
        };

        parser.expect("SELECT")?;
        let selection = parser.selection()?;
        parser.expect("FROM")?;
        parser.next();
        let filter = match parser.take("WHERE") {
            true => parser.condition(0)?,
            false => Filter::All(Vec::new()),
        };
        let mut order = Vec::new();
        if matches!(selection, Selection::Fields(_)) && parser.take("ORDER") {
            parser.expect("BY")?;
            order = parser.list(Parser::sort_key)?;
        }
        let (limit, offset) = (
            parser.number_after("LIMIT")?,
            parser.number_after("OFFSET")?,
        );
        if let Some(extra) = parser.rest.first() {
            return Err(unexpected(extra));
        }

        if offset > Some(MAX_OFFSET) {
            let message = format!("Maximum SOQL offset allowed is {MAX_OFFSET}");
            return Err(Refusal::bad("NUMBER_OUTSIDE_VALID_RANGE", message));
        }
        if let Some(field) = &object.required_filter
            && !object.position(field).is_some_and(|at| filter.pins(at))
        {
            return Err(Refusal::malformed(format!(
                "Implementation restriction: {} requires a filter by a single Id on {field} using \
                 the equals operator or multiple Id's using the IN operator.",
                object.name
            )));
        }
        Ok(Self {
            table,
            selection,
            filter,
            order,
            limit,
            offset,
        })
    }
}

fn find_table<'a>(org: &'a Org, token: &Token) -> Answer<&'a Table> {
    let Token::Word(name) = token else {
        return Err(unexpected(token));
    };
    match org.table(name) {
        Ok(table) if table.object.queryable => Ok(table),
        Ok(_) => Err(Refusal::bad(
            "INVALID_TYPE_FOR_OPERATION",
            format!("entity type {name} does not support query"),
        )),
        Err(_) => Err(Refusal::bad(
            "INVALID_TYPE",
            format!("\nERROR at Row:1:Column:1\nsObject type '{name}' is not supported."),
        )),
    }
}

fn unexpected(token: &Token) -> Refusal {
    Refusal::malformed(format!("unexpected token: '{token}'"))
}

fn invalid_field(message: String) -> Refusal {
    let message = format!("\nERROR at Row:1:Column:1\n{message}");
    Refusal::bad("INVALID_FIELD", message)
}

struct Parser<'a> {
    object: &'a Object,
    rest: &'a [Token],
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> &'a Token {
        self.rest.get(ahead).unwrap_or(&Token::End)
    }

    fn next(&mut self) -> &'a Token {
        self.rest.split_off_first().unwrap_or(&Token::End)
    }

    fn take(&mut self, expected: &str) -> bool {
        self.peek(0).is(expected) && self.next().is(expected)
    }

    fn expect(&mut self, expected: &str) -> Answer<()> {
        let found = self.take(expected).then_some(());
        found.ok_or_else(|| unexpected(self.peek(0)))
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Answer<T>) -> Answer<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn number_after(&mut self, keyword: &str) -> Answer<Option<u64>> {
        if !self.take(keyword) {
            return Ok(None);
        }
        match self.next() {
            token @ Token::Word(word) => word.parse().map(Some).map_err(|_| unexpected(token)),
            token => Err(unexpected(token)),
        }
    }

    fn field(&mut self) -> Answer<usize> {
        match self.next() {
            token @ Token::Word(name) if !token.is("FROM") => {
                let entity = &self.object.name;
                let missing = || format!("No such column '{name}' on entity '{entity}'.");
                let index = self.object.readable(name);
                index.ok_or_else(|| invalid_field(missing()))
            }
            token => Err(unexpected(token)),
        }
    }

    /// A field that can be `used`: filtered, sorted or aggregated.
    fn comparable_field(&mut self, used: &str) -> Answer<usize> {
        let index = self.field()?;
        let field = &self.object.all_fields[index];
        if !field.kind.is_filterable() {
            let message = format!("field '{}' can not be {used} in a query call", field.name);
            return Err(invalid_field(message));
        }
        Ok(index)
    }

    fn selection(&mut self) -> Answer<Selection> {
        if self.peek(0).is("COUNT") && self.peek(1).is("(") && self.peek(2).is(")") {
            self.rest = &self.rest[3..];
            return Ok(Selection::Count);
        }
        if self.peek(1).is("(") {
            return self.list(Self::aggregate).map(Selection::Aggregates);
        }
        let fields = self.list(Self::field)?;
        let mut seen = vec![false; self.object.all_fields.len()];
        for &index in &fields {
            if std::mem::replace(&mut seen[index], true) {
                let name = &self.object.all_fields[index].name;
                return Err(invalid_field(format!("duplicate field selected: {name}")));
            }
        }
        Ok(Selection::Fields(fields))
    }

    fn aggregate(&mut self) -> Answer<(Aggregate, usize, Option<String>)> {
        let function = match self.next() {
            name if name.is("COUNT") => Aggregate::Count,
            name if name.is("MIN") => Aggregate::Min,
            name if name.is("MAX") => Aggregate::Max,
            other => return Err(unexpected(other)),
        };
        self.expect("(")?;
        let field = self.comparable_field("aggregated")?;
        self.expect(")")?;
        let has_alias = matches!(self.peek(0), Token::Word(_)) && !self.peek(0).is("FROM");
        Ok((function, field, has_alias.then(|| self.next().to_string())))
    }

    fn sort_key(&mut self) -> Answer<SortKey> {
        let field = self.comparable_field("sorted")?;
        let descending = !self.take("ASC") && self.take("DESC");
        let nulls_last = self.take("NULLS") && !self.take("FIRST");
        if nulls_last {
            self.expect("LAST")?;
        }
        Ok(SortKey {
            field,
            descending,
            nulls_last,
        })
    }

    /// SOQL has no precedence: mixing AND, OR and NOT needs parentheses.
    fn condition(&mut self, depth: usize) -> Answer<Filter> {
        if depth > MAX_NESTING {
            let message = "Query is either selecting too many fields or the filter conditions \
                           are too complicated.";
            return Err(Refusal::bad("QUERY_TOO_COMPLICATED", message));
        }
        if self.take("NOT") {
            return Ok(Filter::Not(Box::new(self.operand(depth)?)));
        }
        let mut parts = vec![self.operand(depth)?];
        let is_any = self.peek(0).is("OR");
        while self.take(if is_any { "OR" } else { "AND" }) {
            parts.push(self.operand(depth)?);
        }
        Ok(if is_any {
            Filter::Any(parts)
        } else {
            Filter::All(parts)
        })
    }

    fn operand(&mut self, depth: usize) -> Answer<Filter> {
        if self.take("(") {
            let inner = self.condition(depth + 1)?;
            return self.expect(")").map(|()| inner);
        }
        if self.peek(0).is("NOT") {
            return Err(unexpected(self.peek(0)));
        }
        let index = self.comparable_field("filtered")?;
        let kind = self.object.all_fields[index].kind;
        let negated = self.peek(1).is("IN") && self.take("NOT");
        let test = if self.take("IN") {
            self.expect("(")?;
            let mut values = self.list(|parser| parser.literal(index))?;
            self.expect(")")?;
            values.sort_by(|a, b| a.compare(b, kind));
            Test::In(values)
        } else if kind.soap_type() == "xsd:string" && self.take("LIKE") {
            let pattern = self.literal(index)?.text().unwrap_or_default();
            Test::Like(pattern.to_lowercase().chars().collect())
        } else {
            Test::Compare(comparison(self.next())?, self.literal(index)?)
        };
        let filter = Filter::Field { index, kind, test };
        Ok(if negated {
            Filter::Not(Box::new(filter))
        } else {
            filter
        })
    }

    fn literal(&mut self, index: usize) -> Answer<Value> {
        let field = &self.object.all_fields[index];
        let wants_quotes = field.kind.is_id() || field.kind.soap_type() == "xsd:string";
        let mistyped = || {
            let type_name = field.kind.soap_type().get(4..).unwrap_or_default();
            let not = if wants_quotes { "" } else { "not " };
            invalid_field(format!(
                "value of filter criterion for field '{}' must be of type {type_name} and should \
                 {not}be enclosed in quotes",
                field.name
            ))
        };
        match self.next() {
            token if token.is("null") => Ok(Value::Null),
            Token::Quoted(text) if wants_quotes && text.is_empty() => Ok(Value::Null),
            Token::Quoted(text) if wants_quotes => {
                Value::parse(field.kind, text).ok_or_else(|| {
                    let message = format!("invalid ID field: {text}");
                    Refusal::bad("INVALID_QUERY_FILTER_OPERATOR", message)
                })
            }
            Token::Word(word) if field.kind == Kind::Boolean => {
                Value::parse(field.kind, &word.to_lowercase()).ok_or_else(mistyped)
            }
            // A time that lost its `+` to URL decoding ends here.
            token @ Token::Word(word) if !wants_quotes => match Value::parse(field.kind, word) {
                Some(value) => Ok(value),
                None if field.kind == Kind::DateTime && word.len() > 10 => Err(unexpected(token)),
                None => Err(mistyped()),
            },
            Token::Word(_) | Token::Quoted(_) => Err(mistyped()),
            token => Err(unexpected(token)),
        }
    }
}

fn comparison(token: &Token) -> Answer<&'static [Ordering]> {
    let Token::Symbol(symbol) = token else {
        return Err(unexpected(token));
    };
    Ok(match symbol.as_str() {
        "=" => &[Equal],
        "!=" | "<>" => &[Less, Greater],
        "<" => &[Less],
        "<=" => &[Less, Equal],
        ">" => &[Greater],
        ">=" => &[Equal, Greater],
        _ => return Err(unexpected(token)),
    })
}
