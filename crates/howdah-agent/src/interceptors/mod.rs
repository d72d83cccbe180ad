//! The built-in interceptors.

mod headers;
mod patterns;

use howdah_core::Result;

use crate::{Draft, Interceptor, Registry, Settings};

pub(crate) fn register(registry: &mut Registry) {
    type Build = fn(&Settings) -> Box<dyn Interceptor>;
    let built_in: [(&str, &str, Build); 8] = [
        (
            "timestamp",
            "interceptor.TimestampInterceptor",
            headers::timestamp,
        ),
        ("host", "interceptor.HostInterceptor", headers::host),
        ("static", "interceptor.StaticInterceptor", headers::constant),
        ("uuid", "sink.solr.morphline.UUIDInterceptor", headers::uuid),
        (
            "remove_header",
            "interceptor.RemoveHeaderInterceptor",
            headers::remove,
        ),
        (
            "regex_filter",
            "interceptor.RegexFilteringInterceptor",
            patterns::filter,
        ),
        (
            "regex_extractor",
            "interceptor.RegexExtractorInterceptor",
            patterns::extractor,
        ),
        (
            "search_replace",
            "interceptor.SearchAndReplaceInterceptor",
            patterns::search_replace,
        ),
    ];
    for (name, class, build) in built_in {
        let builder = format!("org.apache.flume.{class}$Builder");
        registry.interceptor(&[name, &builder], move |settings| Ok(build(settings)));
    }
}

/// Lets a closure be an interceptor.
fn from_fn(
    intercept: impl Fn(&mut Draft<'_>) -> Result<bool> + Send + Sync + 'static,
) -> Box<dyn Interceptor> {
    struct Closure<F>(F);
    impl<F: Fn(&mut Draft<'_>) -> Result<bool> + Send + Sync> Interceptor for Closure<F> {
        fn intercept(&self, event: &mut Draft<'_>) -> Result<bool> {
            self.0(event)
        }
    }
    Box::new(Closure(intercept))
}
