//! Queries.

use howdah_core::Result;

use super::{
    ast::{Body, Item, Join, Ordering, Query, Select, Source},
    lexer::Token,
    parser::Parser,
};

const JOINS: [(&str, Join); 11] = [
    (",", Join::Inner),
    ("join", Join::Inner),
    ("inner join", Join::Inner),
    ("cross join", Join::Inner),
    ("left join", Join::Left),
    ("left outer join", Join::Left),
    ("right join", Join::Right),
    ("right outer join", Join::Right),
    ("full join", Join::Full),
    ("full outer join", Join::Full),
    ("left semi join", Join::Semi),
];

impl Parser {
    pub fn with_clause(&mut self) -> Result<Vec<(String, Query)>> {
        let named_query = |parser: &mut Self| {
            let name = parser.name()?;
            parser.expect("as")?;
            Ok((name, parser.parenthesised(Self::query)?))
        };
        Ok(self
            .after("with", |parser| parser.list(named_query))?
            .unwrap_or_default())
    }

    pub fn query(&mut self) -> Result<Query> {
        self.nested(|parser| {
            let with = parser.with_clause()?;
            let mut body = parser.query_term()?;
            while let Some(union) = parser.eat_any(&["union all", "union distinct", "union"]) {
                parser.deepen()?;
                body = Body::Union {
                    left: Box::new(body),
                    right: Box::new(parser.query_term()?),
                    distinct: union != "union all",
                };
            }
            parser.refuse(&["intersect", "except", "minus", "window"])?;
            let distribute = parser
                .after("distribute by", |parser| parser.list(Self::expr))?
                .unwrap_or_default();
            let order = match parser.eat_any(&["order by", "sort by", "cluster by"]) {
                Some(_) => parser.list(Self::ordering)?,
                None => Vec::new(),
            };
            let first = parser.after("limit", Self::count)?;
            let (skip, limit) = match first
                .map(|_| parser.after(",", Self::count))
                .transpose()?
                .flatten()
            {
                Some(second) => (first.unwrap_or(0), Some(second)),
                None => (parser.after("offset", Self::count)?.unwrap_or(0), first),
            };
            Ok(Query {
                with,
                body,
                order,
                distribute,
                skip,
                limit,
            })
        })
    }

    fn ordering(&mut self) -> Result<Ordering> {
        let expr = self.expr()?;
        let ascending = self.eat_any(&["asc", "desc"]) != Some("desc");
        // NULL is Hive's least value.
        let nulls_first = self
            .eat_any(&["nulls first", "nulls last"])
            .map_or(ascending, |nulls| nulls == "nulls first");
        Ok(Ordering {
            expr,
            ascending,
            nulls_first,
        })
    }

    fn query_term(&mut self) -> Result<Body> {
        if self.at("(") {
            return Ok(Body::Nested(Box::new(self.parenthesised(Self::query)?)));
        }
        if self.eat("values") {
            return Ok(Body::Values(self.list(|parser| {
                parser.parenthesised(|parser| parser.list(Self::expr))
            })?));
        }
        self.expect("select")?;
        self.refuse(&["transform"])?;
        let select = Select {
            distinct: self.eat_any(&["all", "distinct"]) == Some("distinct"),
            items: self.list(Self::item)?,
            from: self.after("from", Self::joined_sources)?,
            filter: self.after("where", Self::expr)?,
            group_by: self
                .after("group by", |parser| parser.list(Self::expr))?
                .unwrap_or_default(),
            having: self.after("having", Self::expr)?,
        };
        self.refuse(&["with rollup", "with cube", "grouping sets"])?;
        Ok(Body::Select(Box::new(select)))
    }

    fn item(&mut self) -> Result<Item> {
        if self.eat("*") {
            return Ok(Item::All(None));
        }
        if (self.peek(1), self.peek(2)) == (Some(&Token::Symbol(".")), Some(&Token::Symbol("*"))) {
            let table = self.name()?;
            self.expect(". *")?;
            return Ok(Item::All(Some(table)));
        }
        Ok(Item::Expr(self.expr()?, self.alias()?))
    }

    fn joined_sources(&mut self) -> Result<Source> {
        let mut left = self.source()?;
        while let Some((_, kind)) = JOINS.into_iter().find(|(phrase, _)| self.eat(phrase)) {
            self.deepen()?;
            let right = Box::new(self.source()?);
            left = Source::Join {
                left: Box::new(left),
                right,
                kind,
                on: self.after("on", Self::expr)?,
            };
        }
        Ok(left)
    }

    fn source(&mut self) -> Result<Source> {
        let source = if self.at("(") {
            let query = self.parenthesised(Self::query)?;
            Source::Query(
                Box::new(query),
                self.alias()?
                    .ok_or_else(|| self.expected("a name for the subquery"))?,
            )
        } else {
            Source::Table(self.table_name()?, self.alias()?)
        };
        self.refuse(&["lateral view", "tablesample", "natural", "using"])?;
        Ok(source)
    }
}
