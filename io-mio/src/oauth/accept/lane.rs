//! A bounded queue, and how many threads work on it.

use std::collections::VecDeque;

#[derive(Debug)]
pub(super) struct Lane<T> {
    jobs: VecDeque<T>,
    most_jobs: usize,
    free_workers: usize,
}

impl<T> Lane<T> {
    pub(super) fn new(most_jobs: usize, workers: usize) -> Self {
        Self { jobs: VecDeque::new(), most_jobs, free_workers: workers }
    }

    /// Returns whether a worker must be started, or the job if there is no room.
    pub(super) fn push(&mut self, job: T) -> Result<bool, T> {
        if self.jobs.len() >= self.most_jobs {
            return Err(job);
        }
        self.jobs.push_back(job);
        let must_start = self.free_workers > 0;
        self.free_workers -= usize::from(must_start);
        Ok(must_start)
    }

    /// A worker's next job. With `None` it has ended.
    pub(super) fn next(&mut self) -> Option<T> {
        let job = self.jobs.pop_front();
        if job.is_none() {
            self.free_workers += 1;
        }
        job
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_jobs_nor_workers_pass_their_number() {
        let mut lane = Lane::new(3, 2);
        assert_eq!([1, 2, 3, 4].map(|job| lane.push(job)), [Ok(true), Ok(true), Ok(false), Err(4)]);
        assert_eq!([(); 4].map(|()| lane.next()), [Some(1), Some(2), Some(3), None]);
        assert_eq!([5, 6].map(|job| lane.push(job)), [Ok(true), Ok(false)]);
    }
}
