class ReplayBuffer:
    def add(self, frame):
        self.frames.append(frame.cuda())
