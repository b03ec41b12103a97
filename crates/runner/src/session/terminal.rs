//! Lending the terminal to the command's process group, as a shell does for a job.

use std::fs::File;

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};

/// Takes the terminal back when dropped.
pub struct Terminal {
    device: File,
    lent: bool,
}

impl Terminal {
    pub fn new(device: File) -> Self {
        Self { device, lent: false }
    }

    /// False when this process is itself in the background, and so has nothing to lend.
    pub fn lend(&mut self, group: Pid) -> bool {
        self.lent =
            tcgetpgrp(&self.device) == Ok(getpgrp()) && tcsetpgrp(&self.device, group).is_ok();
        self.lent
    }

    pub fn take_back(&mut self) {
        // The kernel stops a background process that does this, unless it blocks SIGTTOU.
        if std::mem::take(&mut self.lent)
            && let Ok(mask) = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK)
        {
            // It fails only once the terminal has hung up.
            let _ = tcsetpgrp(&self.device, getpgrp());
            let _ = mask.thread_set_mask();
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.take_back();
    }
}
