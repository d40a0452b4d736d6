//! What any client of HTTP needs beside a [`Network`](crate::Network).

use std::error::Error;
use std::net::IpAddr;

use reqwest::header::LOCATION;
use reqwest::{Response, Url};

use super::Barred;

/// Whether a URL is written as one of this machine's own.
pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Where a response redirects to.
pub fn redirect_of(response: &Response) -> Option<Url> {
    let location =
        response.headers().get(LOCATION).filter(|_| response.status().is_redirection())?;
    response.url().join(location.to_str().ok()?).ok()
}

/// The whole body, or `None` if it is longer than `limit`.
///
/// # Errors
///
/// If the connection breaks.
pub async fn body_within(
    response: &mut Response,
    limit: usize,
) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// The deepest cause of an error, which says the most and names no URL.
pub fn why(error: &reqwest::Error) -> String {
    match causes(error).last() {
        _ if error.is_timeout() => "it does not answer in time".to_owned(),
        Some(deepest) => deepest.to_string(),
        None => "the request failed".to_owned(),
    }
}

/// Whether a request failed because its host's name leads beyond the fence.
pub fn is_barred(error: &reqwest::Error) -> bool {
    causes(error).any(|cause| cause.is::<Barred>())
}

pub(super) fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    // The `source` of an I/O error skips the error that it wraps.
    std::iter::successors(error.source(), |&cause| match cause.downcast_ref::<std::io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => cause.source(),
    })
}
