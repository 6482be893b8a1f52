//! A program that calls a console over HTTP.

use reqwest::{Client, Method, header::HeaderMap, redirect::Policy};
use serde_json::Value;

use crate::block_on;

#[derive(Clone)]
pub struct Http {
    pub client: Client,
    pub site: String,
    pub headers: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Http {
    pub fn to(site: &str) -> Self {
        let client = Client::builder().redirect(Policy::none()).tls_certs_only([]).build().unwrap();
        Self { client, site: site.to_owned(), headers: Vec::new() }
    }

    #[must_use]
    pub fn with(&self, name: &'static str, value: &str) -> Self {
        let mut http = self.clone();
        http.headers.push((name, value.to_owned()));
        http
    }

    #[must_use]
    pub fn bearing(&self, token: &str) -> Self {
        self.with("authorization", &format!("Bearer {token}"))
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send(Method::GET, path, &[])
    }

    /// The words of a page, without its tags.
    #[track_caller]
    pub fn page(&self, path: &str) -> String {
        let answer = self.get(path);
        assert_eq!(answer.status, 200, "{}", answer.body);
        let pieces = answer.body.split('<').filter_map(|piece| Some(piece.split_once('>')?.1));
        Vec::from_iter(pieces.flat_map(str::split_whitespace)).join(" ")
    }

    /// Posts one of the console's forms, and returns its notice.
    #[track_caller]
    pub fn act(&self, action: &str, fields: &[(&str, &str)]) -> String {
        let answer = self.post("/act", &[&[("do", action)], fields].concat());
        answer.json()["notice"].as_str().unwrap_or_else(|| panic!("{}", answer.body)).to_owned()
    }

    pub fn post(&self, path: &str, fields: &[(&str, &str)]) -> Answer {
        self.send(Method::POST, path, fields)
    }

    fn send(&self, method: Method, path: &str, fields: &[(&str, &str)]) -> Answer {
        let url = if path.starts_with('/') { format!("{}{path}", self.site) } else { path.to_owned() };
        let request = self
            .headers
            .iter()
            .fold(self.client.request(method, url), |it, (name, value)| it.header(*name, value));
        block_on(async {
            let reply = if fields.is_empty() { request } else { request.form(fields) }.send().await.unwrap();
            Answer {
                status: reply.status().as_u16(),
                headers: reply.headers().clone(),
                body: reply.text().await.unwrap(),
            }
        })
    }
}

impl Answer {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("{self:#?}"))
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }
}
