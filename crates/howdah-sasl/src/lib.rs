//! Kerberos for Hadoop's services.
//!
//! A [`Login`] is who we are and a [`Peer`] is who the server must prove to be. [`authenticate`]
//! runs SASL's GSSAPI mechanism between the two, in whatever envelopes the protocol has, and the
//! [`Session`] then protects the traffic. The GSSAPI library is loaded on first use, so a program
//! that never logs in runs without one.

mod diagnosis;
mod frames;
mod gss;
mod login;
mod peer;
mod session;

pub use frames::{Framed, read_frame, write_frame};
pub use login::{Login, Ticket, short_name};
pub use peer::{Peer, Protection, asks_for_kerberos, connect, first_answer};
pub use session::{Session, Turn, authenticate};
