"""Lists the controllers by the names that `--controller` takes.

Each is given as `module:Class`, and imported only when it is used, so that `--help` stays quick.
"""

CONTROLLERS = {
    "mix": "rsi_engine.search.controllers.mix:MixController",
    "bandit": "rsi_engine.search.controllers.bandit:BanditController",
    "luby": "rsi_engine.search.controllers.luby:LubyController",
    "dqn": "rsi_engine.search.controllers.dqn:DQNController",
}
