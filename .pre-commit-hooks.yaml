# always_run catches a commit that only deletes files, and pass_filenames keeps it to one run a commit.
- id: tfgate-check
  name: tfgate check
  description: Audit the dependencies between Terraform or OpenTofu stacks.
  entry: tfgate check --find --lookups-since HEAD
  language: python
  always_run: true
  pass_filenames: false
  require_serial: true
- id: tfgate-fix
  name: tfgate check --fix
  description: Add the missing needs to tfgate.hcl, then audit.
  entry: tfgate check --find --lookups-since HEAD --fix
  language: python
  always_run: true
  pass_filenames: false
  require_serial: true
- id: tfgate-ci
  name: tfgate ci --check
  description: Fail when a generated pipeline no longer matches tfgate.hcl.
  entry: tfgate ci --check
  language: python
  always_run: true
  pass_filenames: false
  require_serial: true
