from rllib_aprl.cli import run

if __name__ == "__main__":
    run()
