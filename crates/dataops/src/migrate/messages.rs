//! What a migration's status says about its Job. The copier keeps credentials out of its reports and its log.

use forebay_api::operation::{OperationStatus, Progress};
use forebay_api::quantity::display_rounded;
use forebay_controller::{Error, ReadContext};
use forebay_fs_api::copy::Report;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::lifecycle::{Run, messages, reports};

/// On the Job of a migration that changes nothing.
pub(super) const DRY_RUN: &str = "forebay.io/dry-run";
const DEADLINE_EXCEEDED: &str = "DeadlineExceeded";

/// Files that needed no transfer count as done.
pub(super) fn progress(output: &str) -> Option<Progress> {
    let report = Report::last_in(output)?;
    let total = report.total?;
    let mut done = report.copied;
    done += report.unchanged;
    Some(Progress::new((done.bytes, total.bytes.max(done.bytes)), (Some(done.files), total.files.max(done.files))))
}

pub(super) fn running(run: &Run, context: &ReadContext) -> Error {
    match reports::failed_pod(run) {
        Some(pod) => messages::retrying(run, &failed_attempt(run, pod).1),
        None => messages::unfailed(run, "", context),
    }
}

pub(super) fn success(run: &Run, status: &mut OperationStatus) -> (String, String) {
    let reports: Vec<Report> = run.pods.iter().filter_map(|pod| final_report(run, pod)).collect();
    let completions = run.job.spec.as_ref().and_then(|spec| spec.completions).unwrap_or(1);
    if i32::try_from(reports.len()) != Ok(completions) {
        return ("Migrated".into(), "The migration completed. Its pods, and so its counts, are gone.".into());
    }
    let mut sum = Report::default();
    for report in reports {
        sum.copied += report.copied;
        sum.unchanged += report.unchanged;
        sum.deleted += report.deleted;
        sum.skipped += report.skipped;
        sum.first_skipped = sum.first_skipped.or(report.first_skipped);
    }
    let counts = [
        ("CopiedBytes", sum.copied.bytes),
        ("CopiedFiles", sum.copied.files),
        ("UnchangedFiles", sum.unchanged.files),
        ("DeletedFiles", sum.deleted),
        ("SkippedFiles", sum.skipped),
    ];
    status.infos = counts.map(|(name, count)| (name.into(), count.to_string())).into();
    ("Migrated".into(), summary(&sum, run.job.annotations().contains_key(DRY_RUN)))
}

fn summary(report: &Report, is_dry_run: bool) -> String {
    let Report { copied, unchanged, deleted, skipped, .. } = report;
    let start = if is_dry_run { "Dry run. It would have copied" } else { "Copied" };
    let noun = if copied.files == 1 { "file" } else { "files" };
    let size = display_rounded(copied.bytes);
    let mut text =
        format!("{start} {} {noun} ({size}); {} unchanged, {deleted} deleted.", copied.files, unchanged.files);
    if let Some(first) = &report.first_skipped {
        text += &format!(" Skipped {skipped} that cannot be copied as files, such as {first:?}.");
    }
    text
}

pub(super) fn failure(run: &Run, progress: Option<&Progress>) -> (String, String) {
    let (reason, cause) = match (messages::job_failure(run), reports::failed_pod(run)) {
        ((reason, _), _) if reason == DEADLINE_EXCEEDED => {
            (reason, "The migration ran out of time; raise spec.options.timeout, and it resumes.".into())
        }
        (_, Some(pod)) => failed_attempt(run, pod),
        (of_job, None) => of_job,
    };
    let done = progress.filter(|progress| progress.files_total > 0).map(|progress| format!(" Done: {progress}."));
    (reason, cause + &done.unwrap_or_default())
}

fn failed_attempt(run: &Run, pod: &Pod) -> (String, String) {
    let (reason, cause) = match final_report(run, pod).and_then(|report| report.failure) {
        Some(failure) => (failure.reason, failure.message),
        None => (run.words.failed.into(), reports::describe_exit(pod)),
    };
    (reason, format!("The migration failed: {}.", cause.trim_end_matches('.')))
}

fn final_report(run: &Run, pod: &Pod) -> Option<Report> {
    Report::last_in(reports::termination_message(run, pod)?)
}
