//! Hands the targets in `broker/src/fuzz` to libFuzzer.

/// Makes the program for one target. Its corpus gets the target's samples at each start.
#[macro_export]
macro_rules! target {
    ($name:ident) => {
        #[cfg(fuzzing)]
        mod program {
            use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
            use ottla::fuzz::$name as TARGET;

            const CORPUS: &str =
                concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/", env!("CARGO_BIN_NAME"));

            fuzz_target!(init: TARGET.sow(CORPUS.as_ref()).expect(CORPUS), |input: &[u8]| {
                TARGET.run(input);
            });

            // Half of the mutations are libFuzzer's own.
            fuzz_mutator!(|buffer: &mut [u8], len: usize, len_max: usize, seed: u32| {
                if seed % 2 == 0 {
                    return fuzzer_mutate(buffer, len, len_max);
                }
                let mutant = TARGET.mutate(&buffer[..len], seed.into());
                let len = mutant.len().min(len_max);
                buffer[..len].copy_from_slice(&mutant[..len]);
                len
            });
        }
    };
}
