//! The built-in org.

use super::Org;
use crate::salesforce::{Kind, wsdl};

pub const DEMO_WSDL: &str = include_str!("../../../../../examples/salesforce/enterprise.wsdl");

const KEY_PREFIXES: [(&str, &str); 5] = [
    ("Account", "001"),
    ("Contact", "003"),
    ("Opportunity", "006"),
    ("Task", "00T"),
    ("Attachment", "00P"),
];

impl Org {
    /// The objects of `DEMO_WSDL`, with no rows.
    pub fn demo(seed: u64) -> Self {
        let mut org = Self::new(seed);
        for mut object in wsdl::objects(DEMO_WSDL).unwrap_or_default() {
            let known = KEY_PREFIXES.iter().find(|(name, _)| *name == object.name);
            object.key_prefix = known.map(|(_, prefix)| (*prefix).to_owned());
            // A WSDL does not tell formulas, or the finer types, apart.
            for field in &mut object.all_fields {
                field.calculated = field.name == "DaysInTransit__c";
                field.kind = match field.name.as_str() {
                    "Description" | "Notes__c" => Kind::TextArea,
                    "Rating" | "StageName" | "Status" | "Status__c" => Kind::Picklist,
                    "Handling__c" => Kind::MultiPicklist,
                    "AnnualRevenue" | "Amount" | "Cost__c" => Kind::Currency,
                    "Probability" => Kind::Percent,
                    "Email" => Kind::Email,
                    "Phone" => Kind::Phone,
                    "Website" => Kind::Url,
                    _ => field.kind,
                };
            }
            org.put(object);
        }
        org
    }
}
