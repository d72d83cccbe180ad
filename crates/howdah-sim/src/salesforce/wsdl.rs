//! The objects of an Enterprise WSDL.

use roxmltree::{Document, Node};

use super::{Field, Kind, Object};
use crate::{Error, Result};

pub fn objects(text: &str) -> Result<Vec<Object>> {
    let document = Document::parse(text).map_err(Error::context("the WSDL is not XML"))?;
    let objects: Vec<_> = document.descendants().filter_map(object).collect();
    if objects.is_empty() {
        return Err(Error::new(
            "the WSDL has no objects; use the Enterprise WSDL, not the Partner one",
        ));
    }
    Ok(objects)
}

fn object(node: Node) -> Option<Object> {
    if node.tag_name().name() != "complexType" {
        return None;
    }
    let extension = node.first_element_child()?.first_element_child()?;
    if extension.attribute("base")?.rsplit(':').next()? != "sObject" {
        return None;
    }
    let fields = extension.descendants().filter_map(field);
    Some(fields.fold(Object::bare(node.attribute("name")?), Object::with))
}

/// Relationships are not fields.
fn field(element: Node) -> Option<Field> {
    let (prefix, type_name) = element.attribute("type")?.split_once(':')?;
    let namespace = element.lookup_namespace_uri(Some(prefix))?;
    if namespace.starts_with("urn:sobject.") {
        return None;
    }
    let junction = element.attribute("maxOccurs") == Some("unbounded");
    let kind = match type_name {
        "QueryResult" => return None,
        _ if junction => Kind::Json,
        "ID" => Kind::Reference,
        "boolean" => Kind::Boolean,
        "int" => Kind::Int,
        "long" => Kind::Long,
        "double" => Kind::Double,
        "date" => Kind::Date,
        "dateTime" => Kind::DateTime,
        "time" => Kind::Time,
        "base64Binary" => Kind::Base64,
        "anyType" => Kind::AnyType,
        "json" => Kind::Json,
        "address" => Kind::Address,
        "location" => Kind::Location,
        _ => Kind::Text,
    };
    Some(Field {
        junction,
        ..Field::new(element.attribute("name")?, kind)
    })
}
