//! Owned GSSAPI objects. All of the crate's unsafe code is in this module.
//!
//! Every call passes pointers to live locals, handles that the library issued and that have not
//! been released, and null only where RFC 2744 makes an argument optional.

mod library;

use std::{
    ffi::{CString, c_int},
    ptr::{null, null_mut},
    time::Duration,
};

use howdah_core::{Error, Result};
use library::{Buffer, Handle, Library, Oid, OidSet, Store, StoreEntry, library};

const INITIATE: c_int = 1;
const CONTINUE_NEEDED: u32 = 1;
/// Mutual authentication, replay and sequence detection, confidentiality and integrity.
const WANTED_SERVICES: u32 = 2 | 4 | 8 | 16 | 32;

struct Name(&'static Library, Handle);

impl Name {
    fn import(principal: &str) -> Result<Self> {
        let mut name = Self(library()?, null_mut());
        let (gss, text) = (name.0, Buffer::lending(principal.as_bytes()));
        // SAFETY: see the module's comment.
        gss.check(|minor| unsafe {
            (gss.import_name)(minor, &text, &Oid::PRINCIPAL_NAME, &mut name.1)
        })?;
        Ok(name)
    }

    fn display(&self) -> Result<String> {
        let (gss, mut text) = (self.0, Buffer::EMPTY);
        // SAFETY: see the module's comment.
        gss.check(|minor| unsafe { (gss.display_name)(minor, self.1, &mut text, null_mut()) })?;
        Ok(String::from_utf8_lossy(&gss.take(text)).into_owned())
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        // SAFETY: the handle is ours alone, and releasing a null one does nothing.
        unsafe { (self.0.release_name)(&mut 0, &mut self.1) };
    }
}

pub(crate) struct Credential(&'static Library, Handle);

impl Credential {
    /// Takes the ticket in a cache, or gets one with a keytab when that has none or an old one.
    pub fn acquire(
        principal: Option<&str>,
        keytab: Option<&str>,
        cache: Option<&str>,
    ) -> Result<Self> {
        let gss = library()?;
        let name = principal.map(Name::import).transpose()?;
        let name = name.as_ref().map_or(null_mut(), |name| name.1);
        let values = [(c"client_keytab", keytab), (c"ccache", cache)]
            .into_iter()
            .filter_map(|(key, value)| Some(CString::new(value?).map(|value| (key, value))))
            .collect::<Result<Vec<_>, _>>()
            .map_err(Error::usage)?;
        let entries = values.iter().map(|(key, value)| StoreEntry {
            key: key.as_ptr(),
            value: value.as_ptr(),
        });
        let entries: Vec<_> = entries.collect();
        let store = Store {
            count: entries.len() as u32,
            entries: entries.as_ptr(),
        };
        let store = if entries.is_empty() { null() } else { &store };
        let mechanism = Oid::KERBEROS;
        let mechanisms = OidSet {
            count: 1,
            elements: &mechanism,
        };
        let mut credential = Self(gss, null_mut());
        // SAFETY: see the module's comment. Asking for the lifetime makes the library look at the
        // cache now, so that a missing ticket is reported here.
        gss.check(|minor| unsafe {
            (gss.acquire_cred_from)(
                minor,
                name,
                u32::MAX,
                &mechanisms,
                INITIATE,
                store,
                &mut credential.1,
                null_mut(),
                &mut 0,
            )
        })?;
        Ok(credential)
    }

    /// Whose it is, and how long it lasts.
    pub fn inquire(&self) -> Result<(String, Duration)> {
        let (gss, mut seconds) = (self.0, 0);
        let mut name = Name(gss, null_mut());
        // SAFETY: see the module's comment.
        gss.check(|minor| unsafe {
            (gss.inquire_cred)(
                minor,
                self.1,
                &mut name.1,
                &mut seconds,
                null_mut(),
                null_mut(),
            )
        })?;
        Ok((name.display()?, Duration::from_secs(seconds.into())))
    }
}

impl Drop for Credential {
    fn drop(&mut self) {
        // SAFETY: the handle is ours alone, and releasing a null one does nothing.
        unsafe { (self.0.release_cred)(&mut 0, &mut self.1) };
    }
}

/// Our end of a security context with one server.
pub(crate) struct Context {
    credential: Credential,
    server: Name,
    handle: Handle,
}

// SAFETY: the library's objects belong to no thread, and every use of these takes `&mut self`.
unsafe impl Send for Context {}

impl Context {
    pub fn new(credential: Credential, server: &str) -> Result<Self> {
        Ok(Self {
            credential,
            server: Name::import(server)?,
            handle: null_mut(),
        })
    }

    /// The answer to the server's token, and whether the server has now proved who it is.
    pub fn step(&mut self, token: &[u8]) -> Result<(Vec<u8>, bool)> {
        let (gss, mut answer) = (self.credential.0, Buffer::EMPTY);
        // SAFETY: see the module's comment.
        let status = gss.check(|minor| unsafe {
            (gss.init_sec_context)(
                minor,
                self.credential.1,
                &mut self.handle,
                self.server.1,
                &Oid::KERBEROS,
                WANTED_SERVICES,
                0,
                null_mut(),
                &Buffer::lending(token),
                null_mut(),
                &mut answer,
                null_mut(),
                null_mut(),
            )
        });
        let answer = gss.take(answer);
        Ok((answer, status? & CONTINUE_NEEDED == 0))
    }

    /// Signs a message, and encrypts it if asked to.
    pub fn seal(&mut self, message: &[u8], encrypt: bool) -> Result<Vec<u8>> {
        let (gss, message) = (self.credential.0, Buffer::lending(message));
        let (mut sealed, mut encrypted) = (Buffer::EMPTY, 0);
        // SAFETY: see the module's comment.
        gss.check(|minor| unsafe {
            let encrypt = encrypt.into();
            (gss.wrap)(
                minor,
                self.handle,
                encrypt,
                0,
                &message,
                &mut encrypted,
                &mut sealed,
            )
        })?;
        let sealed = gss.take(sealed);
        match encrypt && encrypted == 0 {
            true => Err(Error::failed("the Kerberos library did not encrypt")),
            false => Ok(sealed),
        }
    }

    /// Opens the server's next message, which must be genuine and in its turn.
    pub fn open(&mut self, sealed: &[u8], must_be_encrypted: bool) -> Result<Vec<u8>> {
        let (gss, sealed) = (self.credential.0, Buffer::lending(sealed));
        let (mut message, mut encrypted) = (Buffer::EMPTY, 0);
        // SAFETY: see the module's comment.
        let disorder = gss.check(|minor| unsafe {
            (gss.unwrap)(
                minor,
                self.handle,
                &sealed,
                &mut message,
                &mut encrypted,
                null_mut(),
            )
        })?;
        let message = gss.take(message);
        if disorder != 0 {
            return Err(Error::failed("a message was repeated or is missing"));
        }
        match must_be_encrypted && encrypted == 0 {
            true => Err(Error::failed("the server sent a message unencrypted")),
            false => Ok(message),
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the handle is ours alone.
            unsafe { (self.credential.0.delete_sec_context)(&mut 0, &mut self.handle, null_mut()) };
        }
    }
}
