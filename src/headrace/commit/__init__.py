"""The one commit protocol of all runners: the coordinator, its log, and recovery after a crash."""
