//! Objects as an Enterprise WSDL declares them, read by salesforce2hadoop's rules.

use std::{collections::HashSet, path::Path};

use howdah_core::{Error, Result, ResultExt, read_text};
use roxmltree::{Document, Node};

use super::{FieldInfo, FieldKind, Nulls, ObjectInfo, no_such_object, without_prefix};
use crate::soql::api_name;

const OBJECTS_NAMESPACE: &str = "urn:sobject.enterprise.soap.sforce.com";
const DOWNLOAD: &str = "In Setup, under API, generate the Enterprise WSDL and save the page's \
                        source as XML; or leave the WSDL out, and the org is asked instead";

#[derive(Clone, Debug)]
pub struct Wsdl {
    objects: Vec<ObjectInfo>,
}

impl Wsdl {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path)?).context(path.display())
    }

    pub fn parse(text: &str) -> Result<Self> {
        // Text copied from a browser's view of the XML starts with the browser's own remark.
        let xml = &text[text.find('<').unwrap_or(0)..];
        let opening: String = xml.chars().take(2000).collect::<String>().to_lowercase();
        if opening.contains("<html") || opening.contains("<!doctype html") {
            return Err(unusable("this is a web page, not a WSDL"));
        }
        let document = Document::parse(xml).map_err(|error| match error {
            roxmltree::Error::UnknownNamespace(..) => unusable(format!(
                "it lacks its xmlns declarations, as when copied from a browser's window ({error})"
            )),
            roxmltree::Error::UnclosedRootNode | roxmltree::Error::UnexpectedEndOfStream => {
                unusable("the WSDL is cut short")
            }
            _ => unusable(format!("this is not well-formed XML ({error})")),
        })?;
        let root = document.root_element();
        let types: Vec<Node> = children(root, "types")
            .flat_map(|types| children(types, "schema"))
            .flat_map(|schema| children(schema, "complexType"))
            .collect();
        let structures: HashSet<&str> = types.iter().map(|node| name_of(*node)).collect();
        let base = types.iter().find(|node| name_of(**node) == "sObject");

        let mut objects = Vec::new();
        for node in types.iter().filter(|node| is_object(**node)) {
            let name = api_name(name_of(*node))?;
            let elements = base
                .into_iter()
                .chain([node])
                .flat_map(|node| elements(*node));
            let fields: Result<_> = elements
                .filter(|element| !is_left_out(*element))
                .map(|element| field(element, &structures))
                .collect();
            objects.push(ObjectInfo {
                name: name.to_owned(),
                fields: fields.context(name)?,
                queryable: true,
                replicateable: false,
            });
        }
        match root.attribute("targetNamespace") {
            Some("urn:partner.soap.sforce.com") => {
                Err(unusable("this is the Partner WSDL, which lists no objects"))
            }
            Some(other) if other.contains("tooling") || other.contains("metadata") => {
                Err(unusable(format!(
                    "this is the WSDL of {other}, not the Enterprise WSDL"
                )))
            }
            _ if objects.is_empty() || base.is_none() => {
                Err(unusable("this XML declares no Salesforce objects"))
            }
            _ => Ok(Self { objects }),
        }
    }

    pub fn objects(&self) -> &[ObjectInfo] {
        &self.objects
    }

    /// Finds an object by its name in any letter case.
    pub fn object(&self, name: &str) -> Result<&ObjectInfo> {
        let mut objects = self.objects.iter();
        let found = objects.find(|object| object.name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| {
            let names = self.objects.iter().map(|object| object.name.as_str());
            let remedy = "Check its API name, or generate the WSDL again if the object is new";
            no_such_object(name, "the WSDL", names, remedy)
        })
    }
}

fn unusable(cause: impl std::fmt::Display) -> Error {
    Error::usage(cause).remedy(DOWNLOAD)
}

fn children<'a, 'x>(node: Node<'a, 'x>, tag: &'static str) -> impl Iterator<Item = Node<'a, 'x>> {
    node.children()
        .filter(move |child| child.tag_name().name() == tag)
}

fn descendant<'a, 'x>(node: Node<'a, 'x>, tag: &str) -> Option<Node<'a, 'x>> {
    node.descendants()
        .find(|below| below.tag_name().name() == tag)
}

fn name_of<'a>(node: Node<'a, '_>) -> &'a str {
    node.attribute("name").unwrap_or_default()
}

fn elements<'a, 'x>(node: Node<'a, 'x>) -> impl Iterator<Item = Node<'a, 'x>> {
    let list = descendant(node, "sequence").or_else(|| descendant(node, "all"));
    list.into_iter().flat_map(|list| children(list, "element"))
}

/// `AggregateResult` extends `sObject` too, but has a wildcard in place of fields.
fn is_object(node: Node) -> bool {
    let base = descendant(node, "extension").and_then(|extension| extension.attribute("base"));
    base.map(without_prefix) == Some("sObject")
        && (elements(node).next().is_some() || descendant(node, "any").is_none())
}

/// Relationships, addresses, and a list that only writes use.
fn is_left_out(element: Node) -> bool {
    let name = name_of(element);
    let qualified = element.attribute("type").unwrap_or_default();
    let prefix = qualified.split_once(':').map(|(prefix, _)| prefix);
    qualified.ends_with("QueryResult")
        || prefix == Some("ens")
        || element.lookup_namespace_uri(prefix) == Some(OBJECTS_NAMESPACE)
        || without_prefix(qualified).starts_with("address")
        || name.ends_with("__r")
        || name.ends_with("__pr")
        || name.starts_with("fieldsToNull")
}

fn field(element: Node, structures: &HashSet<&str>) -> Result<FieldInfo> {
    let soap_type = without_prefix(element.attribute("type").unwrap_or_default());
    let repeated = element
        .attribute("maxOccurs")
        .is_some_and(|most| most != "1");
    let kind = match FieldKind::from_soap_type(soap_type) {
        FieldKind::Text if repeated || structures.contains(soap_type) => FieldKind::Json,
        kind => kind,
    };
    let nulls = match (
        element.attribute("minOccurs"),
        element.attribute("nillable"),
    ) {
        (Some("0"), _) => Nulls::First,
        (_, Some("true")) => Nulls::Second,
        _ => Nulls::Never,
    };
    Ok(FieldInfo {
        name: api_name(name_of(element))?.to_owned(),
        kind,
        calculated: false,
        filterable: true,
        nulls,
    })
}
