headrace: 1
name: Deliver the samples
steps:
  samples: {type: list_files, path: ./samples/*.csv}
  inbox: {type: copy_files, to: ./out/inbox/, if_exists: rename}
hops:
  - samples -> inbox
