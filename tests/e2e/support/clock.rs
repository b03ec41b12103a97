//! Moving a server's wall clock.

use super::{Server, finish, isolated};

/// While the file `ahead` is in its folder, a process with this library is `OFFSET` seconds ahead.
const LIBRARY: &str = "
    #define _GNU_SOURCE
    #include <sys/syscall.h>
    #include <time.h>
    #include <unistd.h>
    int clock_gettime(clockid_t id, struct timespec *now) {
        long failed = syscall(SYS_clock_gettime, id, now);
        if (id == CLOCK_REALTIME && access(\"ahead\", F_OK) == 0) now->tv_sec += OFFSET;
        return failed;
    }";

impl Server {
    /// From its next start, creating the file `ahead` makes its clock jump by this much.
    pub fn allow_clock_jump(&mut self, seconds: u64) {
        std::fs::write(self.file("clock.c"), LIBRARY).unwrap();
        let mut compile = isolated("cc");
        compile.args([
            "-shared",
            "-fPIC",
            "-o",
            "clock.so",
            "clock.c",
            &format!("-DOFFSET={seconds}"),
        ]);
        finish(compile.current_dir(&self.folder)).ok();
        self.variables.push(("LD_PRELOAD", self.file("clock.so").display().to_string()));
    }
}
