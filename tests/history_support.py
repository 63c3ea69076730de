"""Runs that are put into a project's history without being run."""

from datetime import timedelta

from headrace.state.history import ParentRun, open_history


def record_run(project, flow, status, message=None, parent=None, seconds=0, **more):
    parent = parent and ParentRun(project.state, parent.run_id)
    with open_history(project.state) as history, history.new_run(flow, "", parent) as run:
        end = run.start_time + timedelta(seconds=seconds)
        ended = run._replace(status=status, end_time=end, error_message=message, **more)
        history.update(ended, is_cleared=True)
        return ended
