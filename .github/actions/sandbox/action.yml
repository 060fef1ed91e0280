name: Let the sandbox start
description: On Ubuntu, lifts AppArmor's limit on user namespaces, which bubblewrap needs.
runs:
  using: composite
  steps:
    - if: runner.os == 'Linux'
      shell: bash
      run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
