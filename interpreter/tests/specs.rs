gpuspec::harness!("specs");
