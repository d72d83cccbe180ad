//! SOAP `login()`, the only SOAP call served.

use roxmltree::Document;

use super::route::parse_version;
use super::{Exchange, USER_ID};
use crate::http::Reply;
use crate::salesforce::{PASSWORD, USERNAME};

const LAST_LOGIN_VERSION: u32 = 64;

fn envelope(status: u16, namespace: &str, body: &str) -> Reply {
    let xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?><soapenv:Envelope \
         xmlns:soapenv=\"http://schemas.xmlsoap.org/soap/envelope/\" {namespace} \
         xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\">\
         <soapenv:Body>{body}</soapenv:Body></soapenv:Envelope>"
    );
    Reply::text(status, "text/xml;charset=UTF-8", xml)
}

pub fn fault(code: &str, message: &str) -> Reply {
    let message = message.replace('&', "&amp;").replace('<', "&lt;");
    let body = format!(
        "<soapenv:Fault><faultcode>sf:{code}</faultcode>\
         <faultstring>{code}: {message}</faultstring>\
         <detail><sf:LoginFault xsi:type=\"sf:LoginFault\">\
         <sf:exceptionCode>{code}</sf:exceptionCode>\
         <sf:exceptionMessage>{message}</sf:exceptionMessage>\
         </sf:LoginFault></detail></soapenv:Fault>"
    );
    envelope(500, "xmlns:sf=\"urn:fault.partner.soap.sforce.com\"", &body)
}

impl Exchange<'_> {
    pub(super) fn soap_login(&mut self) -> Reply {
        let (api, version) = (self.target.segment(2), self.target.segment(3));
        let namespace = match api {
            "u" => "urn:partner.soap.sforce.com",
            _ => "urn:enterprise.soap.sforce.com",
        };
        if let Some((code, message)) = self.login_objection(version, namespace) {
            return fault(code, message);
        }
        let (url, org) = (&self.service.url, &self.org.id);
        let session = self.service.sessions.open(org);
        let short_org = org.get(..15).unwrap_or(org);
        // Replies gain elements from release to release; `addedInALaterRelease` stands for those.
        let body = format!(
            "<loginResponse><result>\
             <metadataServerUrl>{url}/services/Soap/m/{version}/{short_org}</metadataServerUrl>\
             <passwordExpired>false</passwordExpired><sandbox>false</sandbox>\
             <serverUrl>{url}/services/Soap/{api}/{version}/{short_org}</serverUrl>\
             <sessionId>{session}</sessionId><userId>{USER_ID}</userId><userInfo>\
             <addedInALaterRelease><nested>1</nested></addedInALaterRelease>\
             <orgDefaultCurrencyLocale>en_US</orgDefaultCurrencyLocale>\
             <organizationId>{org}</organizationId><roleId xsi:nil=\"true\"/>\
             <sessionSecondsValid>7200</sessionSecondsValid><userId>{USER_ID}</userId>\
             <userName>{USERNAME}</userName></userInfo></result></loginResponse>"
        );
        envelope(200, &format!("xmlns=\"{namespace}\""), &body)
    }

    fn login_objection(
        &self,
        version: &str,
        namespace: &str,
    ) -> Option<(&'static str, &'static str)> {
        if !self.call.has_content_type("text/xml") || self.call.header("soapaction").is_none() {
            return Some(("Client", "text/xml and a SOAPAction header are required"));
        }
        let settings = &self.org.settings;
        let served = settings.min_version..=settings.max_version;
        let Some(version) = parse_version(version).filter(|version| served.contains(version))
        else {
            let message = "Invalid Api version specified on URL";
            return Some(("UNSUPPORTED_API_VERSION", message));
        };
        let Some((username, password)) = credentials(&self.call.body, namespace) else {
            return Some(("Client", "No operation available for request"));
        };
        if version > LAST_LOGIN_VERSION {
            let message = "The SOAP Login operation is not available in the API version specified.";
            Some(("INVALID_OPERATION", message))
        } else if !settings.soap_login {
            let message = "SOAP API login() is disabled by default in this org. Contact the org \
                           administrator to enable SOAP API login().";
            Some(("INVALID_OPERATION", message))
        } else if username != USERNAME || password != PASSWORD {
            let message = "Invalid username, password, security token; or user locked out.";
            Some(("INVALID_LOGIN", message))
        } else {
            None
        }
    }
}

fn credentials(body: &[u8], namespace: &str) -> Option<(String, String)> {
    let document = Document::parse(str::from_utf8(body).ok()?).ok()?;
    let mut nodes = document.descendants();
    let login = nodes.find(|node| node.has_tag_name((namespace, "login")))?;
    let text = |name: &str| {
        let mut children = login.children();
        let child = children.find(|node| node.tag_name().name() == name)?;
        Some(child.text().unwrap_or_default().to_owned())
    };
    Some((text("username")?, text("password")?))
}
