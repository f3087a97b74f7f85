//! A processor reports its progress by printing lines such as `progress: 3/10`.

use forebay_api::operation::Progress;

/// The last such line. Nothing of it but the two numbers reaches the status.
pub(super) fn last_in(output: &str) -> Option<Progress> {
    output.lines().rev().find_map(|line| {
        let (done, total) = line.strip_prefix("progress:")?.split_once('/')?;
        let [done, total] = [done, total].map(|number| number.trim().parse::<i64>().ok());
        done.zip(total).filter(|(done, total)| (0..=*total).contains(done)).map(|(done, total)| counted(done, total))
    })
}

pub(super) fn completed(progress: &Progress) -> Progress {
    counted(progress.files_total, progress.files_total)
}

fn counted(done: i64, total: i64) -> Progress {
    let mut progress = Progress::default();
    progress.files_done = Some(done);
    progress.files_total = total;
    progress.summary = format!("{done} of {total}");
    progress
}
