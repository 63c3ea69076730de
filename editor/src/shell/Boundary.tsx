import { Button } from "@mantine/core";
import { IconMoodSad } from "@tabler/icons-react";
import { Component, type ReactNode, Suspense } from "react";
import { Empty, Loading } from "../ui/Empty";
import { sentence } from "../ui/wording";

/** What is inside may take time to load, or fail, and the rest of the page stays. */
export class Boundary extends Component<{ children: ReactNode }, { error?: Error }> {
  state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error) {
    return { error };
  }

  render() {
    if (!this.state.error) return <Suspense fallback={<Loading />}>{this.props.children}</Suspense>;
    return (
      <Empty
        icon={IconMoodSad}
        title="This cannot be shown"
        text={<span className="message">{sentence(this.state.error.message)}</span>}
      >
        <Button variant="default" onClick={() => location.reload()}>
          Load the page again
        </Button>
      </Empty>
    );
  }
}
