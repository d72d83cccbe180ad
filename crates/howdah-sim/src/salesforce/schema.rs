//! Objects and their fields.

use serde::{Deserialize, Serialize};

/// A field's type. Serialised, it is the `type` of a describe.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Id,
    Reference,
    #[serde(rename = "string")]
    Text,
    TextArea,
    Picklist,
    MultiPicklist,
    Email,
    Phone,
    Url,
    Boolean,
    Int,
    Long,
    Double,
    Currency,
    Percent,
    Date,
    DateTime,
    Time,
    Base64,
    #[serde(rename = "anyType")]
    AnyType,
    #[serde(alias = "complexvalue")]
    Json,
    Address,
    Location,
}

impl Kind {
    pub fn is_compound(self) -> bool {
        matches!(self, Self::Address | Self::Location)
    }

    pub(crate) fn is_id(self) -> bool {
        matches!(self, Self::Id | Self::Reference)
    }

    /// Whether SOQL may filter and sort on it.
    pub(crate) fn is_filterable(self) -> bool {
        !self.is_compound()
            && !matches!(
                self,
                Self::TextArea | Self::Base64 | Self::AnyType | Self::Json
            )
    }

    pub(crate) fn soap_type(self) -> &'static str {
        match self {
            Self::Id | Self::Reference => "tns:ID",
            Self::Boolean => "xsd:boolean",
            Self::Int => "xsd:int",
            Self::Long => "xsd:long",
            Self::Double | Self::Currency | Self::Percent => "xsd:double",
            Self::Date => "xsd:date",
            Self::DateTime => "xsd:dateTime",
            Self::Time => "xsd:time",
            Self::Base64 => "xsd:base64Binary",
            Self::AnyType => "xsd:anyType",
            Self::Json => "tns:json",
            Self::Address => "urn:address",
            Self::Location => "urn:location",
            _ => "xsd:string",
        }
    }
}

/// The stamps that an edit moves. `CreatedDate` is set once.
pub(crate) const EDIT_STAMPS: [&str; 2] = ["LastModifiedDate", "SystemModstamp"];

#[derive(Debug, Clone)]
pub struct Field {
    pub name: String,
    pub kind: Kind,
    pub calculated: bool,
    pub(crate) hidden: bool,
    /// A list of Ids such as `ToIds`: in the WSDL and in REST queries, but not in the describe.
    pub(crate) junction: bool,
    /// The JSON that a real org gave for this field, served back unchanged.
    pub(crate) described: Option<String>,
}

impl Field {
    pub fn new(name: &str, kind: Kind) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            calculated: false,
            hidden: false,
            junction: false,
            described: None,
        }
    }

    pub fn formula(mut self) -> Self {
        self.calculated = true;
        self
    }

    /// Whether the org, not a user, sets it.
    pub fn is_system(&self) -> bool {
        let name = self.name.as_str();
        matches!(name, "Id" | "IsDeleted" | "IsArchived" | "CreatedDate")
            || EDIT_STAMPS.contains(&name)
    }

    /// For a compound field, each JSON key with the name of the field that holds its value.
    pub(crate) fn components(&self) -> Vec<(&'static str, String)> {
        const ADDRESS: [(&str, &str); 8] = [
            ("city", "City"),
            ("country", "Country"),
            ("geocodeAccuracy", "GeocodeAccuracy"),
            ("latitude", "Latitude"),
            ("longitude", "Longitude"),
            ("postalCode", "PostalCode"),
            ("state", "State"),
            ("street", "Street"),
        ];
        let parts = match self.kind {
            Kind::Address => &ADDRESS[..],
            Kind::Location => &ADDRESS[3..5],
            _ => &[],
        };
        let component = |part| match self.name.strip_suffix("__c") {
            Some(stem) => format!("{stem}__{part}__s"),
            None => format!("{}{part}", self.name.trim_end_matches("Address")),
        };
        let named = parts.iter().map(|&(key, part)| (key, component(part)));
        named.collect()
    }
}

#[derive(Debug, Clone)]
pub struct Object {
    pub name: String,
    /// `Id` is always first.
    pub(crate) all_fields: Vec<Field>,
    pub(crate) key_prefix: Option<String>,
    pub(crate) queryable: bool,
    pub(crate) replicateable: bool,
    pub(crate) bulk: bool,
    pub(crate) recycle_bin: bool,
    pub(crate) required_filter: Option<String>,
}

impl Object {
    /// Only an `Id`, and so no cursor.
    pub fn bare(name: &str) -> Self {
        const NOT_IN_BULK: [&str; 10] = [
            "AcceptedEventRelation",
            "CaseStatus",
            "ContractStatus",
            "DeclinedEventRelation",
            "OrderStatus",
            "PartnerRole",
            "SolutionStatus",
            "TaskPriority",
            "TaskStatus",
            "UndecidedEventRelation",
        ];
        Self {
            name: name.to_owned(),
            all_fields: vec![Field::new("Id", Kind::Id)],
            key_prefix: None,
            queryable: true,
            replicateable: true,
            bulk: !NOT_IN_BULK.contains(&name),
            recycle_bin: name != "CampaignMember",
            required_filter: None,
        }
    }

    /// `Id`, `IsDeleted` and `CreatedDate`.
    pub fn history(name: &str) -> Self {
        Self::bare(name)
            .field("IsDeleted", Kind::Boolean)
            .field("CreatedDate", Kind::DateTime)
    }

    /// `Id`, `IsDeleted`, `CreatedDate`, `LastModifiedDate` and `SystemModstamp`.
    pub fn standard(name: &str) -> Self {
        Self::history(name)
            .field("LastModifiedDate", Kind::DateTime)
            .field("SystemModstamp", Kind::DateTime)
    }

    pub fn field(self, name: &str, kind: Kind) -> Self {
        self.with(Field::new(name, kind))
    }

    /// Adds the field, or replaces the one of its name.
    pub fn with(mut self, field: Field) -> Self {
        match self.position(&field.name) {
            Some(index) => self.all_fields[index] = field,
            None => self.all_fields.push(field),
        }
        self
    }

    /// Adds `Text__c`, `Int__c` and so on: one field of each kind that Bulk can read.
    pub fn all_kinds(self) -> Self {
        use Kind::*;
        let texts = [Text, TextArea, Picklist, MultiPicklist, Email, Phone, Url];
        let numbers = [Int, Long, Double, Currency, Percent];
        let others = [Reference, Boolean, Date, DateTime, Time, AnyType];
        let kinds = texts.into_iter().chain(numbers).chain(others);
        kinds.fold(self, |object, kind| {
            object.field(&format!("{kind:?}__c"), kind)
        })
    }

    pub fn no_bulk(mut self) -> Self {
        self.bulk = false;
        self
    }

    pub fn no_recycle_bin(mut self) -> Self {
        self.recycle_bin = false;
        self
    }

    pub fn not_replicateable(mut self) -> Self {
        self.replicateable = false;
        self
    }

    pub fn not_queryable(mut self) -> Self {
        self.queryable = false;
        self
    }

    /// Queries must filter on this field with `=` or `IN`, as for `ContentDocumentLink`.
    pub fn requires_filter(mut self, field: &str) -> Self {
        self.required_filter = Some(field.to_owned());
        self
    }

    /// The fields that the user may read.
    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.all_fields.iter().filter(|field| !field.hidden)
    }

    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        let mut fields = self.all_fields.iter();
        fields.position(|field| field.name.eq_ignore_ascii_case(name))
    }

    pub(crate) fn readable(&self, name: &str) -> Option<usize> {
        self.position(name)
            .filter(|&index| !self.all_fields[index].hidden)
    }

    /// The field that `updated` goes by. Without one, the object cannot be replicated.
    pub(crate) fn replication_stamp(&self) -> Option<usize> {
        let stamps = ["SystemModstamp", "LastModifiedDate", "CreatedDate"];
        let stamp = stamps.into_iter().find_map(|name| self.position(name));
        stamp.filter(|_| self.replicateable)
    }
}
