//! Offset paging and its headers.

use serde_json::Value;

use crate::wire::{Params, Reply, Request};

const DEFAULT_SIZE: usize = 20;
const MAX_SIZE: usize = 100;
/// GitLab stops counting beyond this many rows.
const MAX_COUNTED: usize = 10_000;

pub(super) struct Paging {
    page: usize,
    size: usize,
}

impl Paging {
    pub(super) fn read(params: &mut Params) -> Self {
        let mut positive = |name| usize::try_from(params.integer::<i32>(name)??).ok().filter(|n| *n > 0);
        Self { page: positive("page").unwrap_or(1), size: positive("per_page").unwrap_or(DEFAULT_SIZE).min(MAX_SIZE) }
    }

    pub(super) fn reply<T>(&self, request: &Request, rows: &[T], present: impl Fn(&T) -> Value) -> Reply {
        let pages = rows.len().div_ceil(self.size).max(1);
        let previous = (2..=pages).contains(&self.page).then(|| self.page - 1);
        let next = (self.page < pages).then(|| self.page + 1);
        let last = (rows.len() <= MAX_COUNTED).then_some(pages);
        let links = [("prev", previous), ("next", next), ("first", Some(1)), ("last", last)];
        let links: Vec<_> = links.iter().filter_map(|(rel, page)| Some(self.link(request, rel, (*page)?))).collect();

        let shown = rows.chunks(self.size).nth(self.page - 1).unwrap_or_default();
        let or_blank = |page: Option<usize>| page.map(|page| page.to_string()).unwrap_or_default();
        let reply = Reply::json(200, &shown.iter().map(present).collect())
            .header("x-page", self.page)
            .header("x-per-page", self.size)
            .header("x-prev-page", or_blank(previous))
            .header("x-next-page", or_blank(next))
            .header("link", links.join(", "));
        match last {
            Some(pages) => reply.header("x-total", rows.len()).header("x-total-pages", pages),
            None => reply,
        }
    }

    fn link(&self, request: &Request, rel: &str, page: usize) -> String {
        let kept =
            form_urlencoded::parse(request.query.as_bytes()).filter(|(key, _)| key != "page" && key != "per_page");
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(kept)
            .append_pair("page", &page.to_string())
            .append_pair("per_page", &self.size.to_string())
            .finish();
        format!("<{}{}?{query}>; rel=\"{rel}\"", request.base_url, request.path)
    }
}
