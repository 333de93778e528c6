"""Follows the shortening of a winning policy, from its first trial to the programs on offer."""

from dataclasses import dataclass, field

from rsi_engine.runs import events


@dataclass
class Shortening:
    """Holds the programs that were tried in a winner's place. The first is the winner itself."""

    plan: events.Shortening
    began: float  # The run's running time when it began, in seconds.
    trials: list[events.Shortened] = field(default_factory=list)
    tests: list[events.Compared] = field(default_factory=list)
    offers: list[events.Offered] = field(default_factory=list)
    episodes: int = 0

    def apply(self, event: events.Event) -> None:
        """Takes in one event."""
        match event:
            case events.Shortened():
                self.trials.append(event)
                self.episodes += event.episodes
            case events.Compared():
                self.tests.append(event)
                self.episodes += event.episodes
            case events.Offered():
                self.offers.append(event)
