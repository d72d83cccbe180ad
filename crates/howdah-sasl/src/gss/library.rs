//! The C interface of RFC 2744, as far as a client needs it.

use std::{
    ffi::{c_char, c_int, c_void},
    ptr,
    sync::LazyLock,
};

use howdah_core::{Error, Result};

#[cfg(target_os = "macos")]
const FILE: &str = "libgssapi_krb5.dylib";
#[cfg(not(target_os = "macos"))]
const FILE: &str = "libgssapi_krb5.so.2";

/// A name, a credential or a context, which only the library looks into.
pub(super) type Handle = *mut c_void;

#[repr(C)]
pub(super) struct Buffer {
    pub length: usize,
    pub value: *mut c_void,
}

impl Buffer {
    pub const EMPTY: Self = Self {
        length: 0,
        value: ptr::null_mut(),
    };

    /// For the library to read during one call.
    pub fn lending(bytes: &[u8]) -> Self {
        Self {
            length: bytes.len(),
            value: bytes.as_ptr().cast_mut().cast(),
        }
    }
}

// Apple packs these on Intel.
#[cfg_attr(all(target_os = "macos", target_arch = "x86_64"), repr(C, packed(2)))]
#[cfg_attr(not(all(target_os = "macos", target_arch = "x86_64")), repr(C))]
pub(super) struct Oid {
    length: u32,
    elements: *const u8,
}

impl Oid {
    /// 1.2.840.113554.1.2.2
    pub const KERBEROS: Self = Self::new(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02");
    /// 1.2.840.113554.1.2.2.1, the type of `service/host@REALM`.
    pub const PRINCIPAL_NAME: Self = Self::new(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01");

    const fn new(encoded: &'static [u8]) -> Self {
        Self {
            length: encoded.len() as u32,
            elements: encoded.as_ptr(),
        }
    }
}

#[repr(C)]
pub(super) struct OidSet {
    pub count: usize,
    pub elements: *const Oid,
}

#[repr(C)]
pub(super) struct StoreEntry {
    pub key: *const c_char,
    pub value: *const c_char,
}

/// Says which cache and keytab a credential comes from.
#[repr(C)]
pub(super) struct Store {
    pub count: u32,
    pub entries: *const StoreEntry,
}

/// Declares the functions. Each also takes a place for the minor status, and returns the major.
macro_rules! functions {
    ($($name:ident($($parameter:ty),*);)+) => {
        pub(super) struct Library {
            $(pub $name: unsafe extern "C" fn(*mut u32, $($parameter),*) -> u32,)+
            _loaded: libloading::Library,
        }

        fn load() -> Result<Library, libloading::Error> {
            // SAFETY: the library's initialisers have no preconditions, the signatures are those
            // of its header, and the functions live as long as the library, which is kept with them.
            unsafe {
                let loaded = libloading::Library::new(FILE)?;
                Ok(Library {
                    $($name: *loaded.get(concat!("gss_", stringify!($name)))?,)+
                    _loaded: loaded,
                })
            }
        }
    };
}

functions! {
    import_name(*const Buffer, *const Oid, *mut Handle);
    display_name(Handle, *mut Buffer, *mut Handle);
    release_name(*mut Handle);
    acquire_cred_from(Handle, u32, *const OidSet, c_int, *const Store, *mut Handle, *mut Handle, *mut u32);
    inquire_cred(Handle, *mut Handle, *mut u32, *mut c_int, *mut Handle);
    release_cred(*mut Handle);
    init_sec_context(Handle, *mut Handle, Handle, *const Oid, u32, u32, Handle, *const Buffer, *mut Handle, *mut Buffer, *mut u32, *mut u32);
    delete_sec_context(*mut Handle, *mut Buffer);
    wrap(Handle, c_int, u32, *const Buffer, *mut c_int, *mut Buffer);
    unwrap(Handle, *const Buffer, *mut Buffer, *mut c_int, *mut u32);
    display_status(u32, c_int, *const Oid, *mut u32, *mut Buffer);
    release_buffer(*mut Buffer);
}

pub(super) fn library() -> Result<&'static Library> {
    static LIBRARY: LazyLock<Result<Library>> = LazyLock::new(|| {
        load().map_err(|error| {
            Error::with_causes(howdah_core::Kind::Usage, &error)
                .context(format_args!("the Kerberos library {FILE} cannot be loaded"))
        })
    });
    LIBRARY.as_ref().map_err(Error::clone)
}

impl Library {
    /// Copies a buffer that the library filled, and frees it.
    pub fn take(&self, mut buffer: Buffer) -> Vec<u8> {
        if buffer.value.is_null() {
            return Vec::new();
        }
        // SAFETY: the library allocated `length` bytes at `value`, and they are freed only here.
        unsafe {
            let bytes = std::slice::from_raw_parts(buffer.value.cast(), buffer.length).to_vec();
            (self.release_buffer)(&mut 0, &mut buffer);
            bytes
        }
    }

    /// Makes a call, and returns the informational bits of its status.
    pub fn check(&self, call: impl FnOnce(*mut u32) -> u32) -> Result<u32> {
        const MAJOR: c_int = 1;
        const MINOR: c_int = 2;
        const CREDENTIALS_EXPIRED: u32 = 11;
        let mut minor = 0;
        let major = call(&mut minor);
        if major >> 16 == 0 {
            return Ok(major);
        }
        // The minor status is the specific one, where there is any.
        let (status, kind) = match ((major >> 16) & 0xFF, minor) {
            // Its minor status reads "Success".
            (CREDENTIALS_EXPIRED, _) => return Err(Error::failed("the ticket has expired")),
            (_, 0) => (major, MAJOR),
            _ => (minor, MINOR),
        };
        let mut text = Buffer::EMPTY;
        // SAFETY: every pointer is to a live local, or a null that the function allows.
        unsafe { (self.display_status)(&mut 0, status, kind, ptr::null(), &mut 0, &mut text) };
        let text = self.take(text);
        Err(Error::failed(
            String::from_utf8_lossy(&text).trim_end_matches('\0'),
        ))
    }
}
