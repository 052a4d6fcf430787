//! Running a lab: its chores, on simulated hosts.

mod admin;
mod beside;
mod costs;
mod doctor;
mod floods;
mod health;
mod report;
