//! The HTTP API. One table makes both its routes and their OpenAPI description.

mod asking;
mod fields;
mod hub;
mod input;
mod jobs;
mod live;
mod looking;
mod messages;
mod output;
mod reservations;
mod sessions;
mod snapshots;
mod streams;
mod table;
mod usage;

use std::{net::IpAddr, sync::Arc};

use axum::{
    Router,
    http::{Method, StatusCode, Uri},
};
use gpushare_api::{Call, Failure, FailureKind, client::FromAnswer, parse::quote};
pub use output::Json;
use table::{
    Access::{Anyone, Onlookers, Users},
    Table,
};

use crate::{
    Lab, Refusal, Settings, Who,
    counting::{Place, Places},
    limits,
};

const PREFIX: &str = "/api/v1";

#[rustfmt::skip]
fn table() -> Table {
    let mut table = Table::new();
    table.section("Signing in")
        .get("/site", Anyone, "Which host this is, and how one signs in", sessions::site)
        .post("/session", Anyone, "Sign in, with a one-time link or a directory's password", sessions::sign_in)
        .delete("/session", Users, "Revoke the token that this is sent with", sessions::sign_out)
        .get("/identity", Users, "Whom the token stands for", sessions::identity)
        .get("/tokens", Users, "Your tokens, sessions and passes; everyone's, for an admin", sessions::tokens)
        .delete("/tokens/{id}", Users, "Revoke one of them", sessions::revoke);
    table.section("The lab")
        .get("/status", Onlookers, "Every host and GPU", looking::status)
        .get("/queue", Onlookers, "What is held, then what waits, in order", looking::queue)
        .get("/history", Onlookers, "What has ended, newest first", looking::history)
        .get("/calendar", Onlookers, "What is held, booked and expected on each GPU", looking::calendar)
        .get("/calendar.ics", Onlookers, "The same as iCalendar", looking::icalendar)
        .get("/report", Onlookers, "Hours held, used and waited, and energy, for any period", usage::report)
        .get("/usage", Onlookers, "GPU hours by day and user", usage::usage)
        .get("/events", Onlookers, "How things stand, then every change, as JSON lines", streams::events)
        .get("/live", Anyone, "A WebSocket with the status and the queue as they change", live::open);
    table.section("Reservations")
        .post("/reservations", Users, "Reserve or book GPUs, or queue for them", reservations::reserve)
        .post("/when", Users, "When such a request would start; it changes nothing", reservations::when)
        .get("/reservations/{id}", Onlookers, "One reservation or job in full", reservations::show)
        .get("/reservations/{id}/why", Onlookers, "Why it waits, and what would start it now", reservations::why)
        .get("/reservations/{id}/env", Onlookers, "The variables that select its GPUs", reservations::env)
        .get("/reservations/{id}/wait", Users, "The record once it has ended or started", streams::wait)
        .post("/reservations/{id}/release", Users, "Give GPUs back, or stop waiting", reservations::release)
        .post("/reservations/{id}/cancel", Users, "End anything, and stop its command", reservations::cancel)
        .post("/reservations/{id}/extend", Users, "Add time", reservations::extend)
        .post("/reservations/{id}/note", Users, "Set what everyone sees beside it", reservations::note)
        .post("/reservations/{id}/keep", Users, "Keep idle GPUs a while longer", reservations::keep)
        .post("/reservations/{id}/give", Users, "Hand it to a colleague", reservations::give);
    table.section("Jobs")
        .post("/jobs", Users, "Submit a command or a batch script", jobs::submit)
        .post("/snapshots", Users, "Upload a tar file of code for a job to run in", snapshots::upload)
        .get("/reservations/{id}/logs", Users, "A job's output", streams::logs)
        .get("/reservations/{id}/stats", Onlookers, "The record, with what it uses now", reservations::stats)
        .post("/reservations/{id}/retry", Users, "Submit a job again", jobs::retry);
    table.section("Messages")
        .post("/messages", Users, "Write to a user, a card's holder, or everyone", messages::send)
        .get("/inbox", Users, "Your newest messages, oldest first; they stay unread", messages::peek)
        .post("/inbox/read", Users, "The same, and mark them as read", messages::read)
        .get("/me", Users, "Your addresses and channels", messages::me)
        .patch("/me", Users, "Change them", messages::change_me);
    table.section("This description")
        .get("/openapi.json", Anyone, "The API as OpenAPI 3.1", table::description);
    table
}

pub fn routes(lab: Lab, host: String, settings: Settings) -> Router {
    table().into_routes().with_state(Arc::new(Site {
        hub: hub::Hub::new(lab.clone()),
        lab,
        host,
        settings,
        streams: Places::new(limits::STREAMS),
        sign_ins: sessions::Throttle::new(),
    }))
}

/// What all requests share.
struct Site {
    lab: Lab,
    host: String,
    settings: Settings,
    hub: hub::Hub,
    streams: Places<Who>,
    sign_ins: sessions::Throttle,
}

/// One request, apart from its query or body.
struct Caller {
    site: Arc<Site>,
    who: Who,
    address: Option<IpAddr>,
    /// What stands for `{id}` in the path, or nothing.
    id: String,
}

type Answered<T> = Result<Json<T>, Failure>;

impl Caller {
    async fn ask<T: FromAnswer>(&self, call: Call) -> Result<T, Failure> {
        self.site.lab.ask(&self.who, call).await
    }

    /// For a request that lasts.
    fn place_for_stream(&self) -> Result<Place<Who>, Failure> {
        self.site.streams.take(Some(self.who.clone())).ok_or_else(|| {
            FailureKind::Limit.because("too many streams are open", "close one, or ask another host")
        })
    }
}

pub async fn no_such_route(uri: Uri) -> Refusal {
    let cause = format!("there is nothing at {}", quote(uri.path()));
    FailureKind::NotFound.because(cause, format!("{PREFIX}/openapi.json lists the routes")).into()
}

pub async fn no_such_method(method: Method, uri: Uri) -> Refusal {
    let cause = format!("{} does not take {}", quote(uri.path()), quote(method.as_str()));
    let failure = FailureKind::Invalid.because(cause, "the Allow header names the methods that it takes");
    Refusal::with_status(StatusCode::METHOD_NOT_ALLOWED, failure)
}
